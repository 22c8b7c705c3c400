//! Options are judged before a broker is reached, so these need no server.

use std::net::TcpListener;

use testkit::{Gateway, Transport};

/// The method, the query and the option that the refusal must name.
type Refusal = (&'static str, &'static str, &'static str);

const BROKERS: &[(&str, &[Refusal])] = &[
    #[cfg(feature = "kafka")]
    ("kafka", &[("GET", "queue=q", "queue"), ("GET", "from_id=1-1", "from_id"), ("POST", "qos=1", "qos")]),
    #[cfg(feature = "mqtt")]
    ("mqtt", &[("GET", "from=earliest", "from"), ("GET", "acks=client", "acks"), ("POST", "key=k", "key")]),
    #[cfg(feature = "redis")]
    ("redis", &[("GET", "subscription=g", "subscription"), ("POST", "content_mode=binary", "content_mode")]),
    #[cfg(feature = "redis")]
    ("redis-streams", &[("GET", "delivery=at-least-once", "delivery"), ("POST", "transaction=true", "transaction")]),
    #[cfg(feature = "amqp10")]
    ("artemis", &[("GET", "pattern=a.*", "pattern"), ("GET", "from=earliest", "from")]),
    #[cfg(feature = "pulsar")]
    ("pulsar", &[("GET", "offset_from=1", "offset_from")]),
    ("embedded", &[("GET", "offset_to=1", "offset_to"), ("GET", "from_id=1", "from_id")]),
];

#[test]
fn what_a_broker_cannot_do_is_refused_by_name_even_while_it_is_down() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = |kind: &str| if kind == "embedded" { String::new() } else { silent.local_addr().unwrap().to_string() };
    let table = |(kind, _): &(&str, _)| {
        format!(
            "[connections.{kind}]\nurl = '{kind}://{}'\n\
             [[routes]]\nid = '{kind}'\npath = '/{kind}/{{topic}}'\nconnection = '{kind}'\nallowed_overrides = '*'\n",
            url(kind)
        )
    };
    let gateway = Gateway::with_config(&BROKERS.iter().map(table).collect::<String>());
    for (kind, refusals) in BROKERS {
        for (method, query, option) in *refusals {
            let request = gateway.request(method, &format!("/{kind}/orders?{query}"));
            let description =
                request.try_subscribe(Transport::Ndjson).expect_err(query).expect_error(400, "bad_request");
            assert!(description.contains(&format!("`{option}`")) && description.contains(kind), "{description}");
        }
        if *kind != "embedded" {
            let response = gateway.post(&format!("/{kind}/orders")).send();
            response.expect_error(503, "connection_unavailable");
            assert!(response.header("retry-after").is_some());
            gateway.get("/readyz").send().expect_error(503, "connection_unavailable");
        }
    }
    assert_eq!(gateway.get("/healthz").send().status, 200);
}
