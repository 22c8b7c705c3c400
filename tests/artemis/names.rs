//! Names and settings that are refused before the broker is asked, so these need none.

use testkit::{Gateway, Relay, Response, Transport};

/// A gateway whose route allows `globs`, and whose broker is down: what passes the checks is a 503.
fn gateway(scheme: &str, globs: &str) -> (Gateway, Relay) {
    let relay = Relay::to(std::net::TcpListener::bind("127.0.0.1:0").and_then(|l| l.local_addr()).expect("a port"));
    relay.cut();
    let config = format!(
        "[connections.main]\nurl = '{scheme}://{}'\n[[routes]]\nid = 'r'\npath = '/events'\nconnection = 'main'\n\
         allow = ['publish', 'consume']\nallowed_overrides = ['*']\nallowed_topics = [{globs}]",
        relay.address()
    );
    (Gateway::with_config(&config), relay)
}

fn reading(gateway: &Gateway, query: &str) -> Response {
    gateway.get(&format!("/events?{query}")).try_subscribe(Transport::Ndjson).expect_err("a refusal")
}

fn writing(gateway: &Gateway, query: &str) -> Response {
    gateway.post(&format!("/events?{query}")).body("x").send()
}

#[track_caller]
fn expect_status(gateway: &Gateway, call: fn(&Gateway, &str) -> Response, status: u16, queries: &[&str]) {
    for query in queries {
        let response = call(gateway, query);
        assert_eq!(response.status, status, "{query}: {response:?}");
    }
}

#[test]
fn no_form_of_an_artemis_name_leaves_allowed_topics() {
    let (gateway, _relay) = gateway("artemis", "'shop.*', '*-public'");
    for call in [reading, writing] {
        expect_status(&gateway, call, 503, &["topic=shop.a", "queue=shop.a::shop.q", "address=news-public"]);
        let outside = [
            "topic=shop.a::secret",
            "queue=secret::shop.q",
            "topic=secret%3Fx=-public",
            "topic=queue://x-public",
            "topic=shop.a::shop.b::shop.c",
            "topic=%23.x-public",
        ];
        expect_status(&gateway, call, 400, &outside);
    }
    expect_status(&gateway, reading, 503, &["topic=shop.*", "topic=shop.a.%23", "topic=shop.a&group=shop.g"]);
    let groups = ["topic=shop.a&group=secret", "topic=shop.a&group=secret%3F-public", "topic=shop.%23", "topic=*.a"];
    expect_status(&gateway, reading, 400, &groups);
}

#[test]
fn management_is_out_of_reach_on_an_open_route() {
    let (gateway, _relay) = gateway("artemis", "");
    let names = [
        "topic=activemq.management",
        "queue=activemq.management::q",
        "topic=jms.queue.activemq.management",
        "topic=activemq.notifications",
        "queue=$sys.mqtt.sessions",
    ];
    expect_status(&gateway, reading, 400, &names);
    expect_status(&gateway, writing, 400, &names);
}

#[test]
fn options_that_contradict_each_other_are_refused() {
    let (gateway, _relay) = gateway("artemis", "");
    let long = format!("topic={}", "x".repeat(1025));
    let either = ["topic=a&queue=b", "queue=a&routing_type=multicast", "topic=a::", &long];
    expect_status(&gateway, reading, 400, &either);
    expect_status(&gateway, writing, 400, &either);
    expect_status(&gateway, writing, 400, &["topic=a.*", "topic=a&delay=1&deliver_at=1", "topic=a&priority=10"]);
    let groups =
        ["queue=a&group=g", "topic=a&routing_type=anycast&group=g", "topic=a::q&group=g", "topics=a,b&group=g"];
    expect_status(&gateway, reading, 400, &groups);
}

#[test]
fn no_form_of_a_solace_name_leaves_allowed_topics() {
    let (gateway, _relay) = gateway("solace", "'shop/*', '*-public', 'topic://*'");
    for call in [reading, writing] {
        expect_status(&gateway, call, 503, &["topic=shop/a", "topic=topic://a", "queue=q-public"]);
        let outside = [
            "topic=queue://q-public",
            "queue=topic://a",
            "topic=dsub://shop/a",
            "topic=topic://%23P2P/QUE/secret",
            "topic=topic://queue://secret",
        ];
        expect_status(&gateway, call, 400, &outside);
    }
    expect_status(&gateway, reading, 503, &["topic=shop/%3E"]);
    expect_status(&gateway, reading, 400, &["topic=%3E", "topic=*/x-public", "topic=shop/a&group=secret"]);
    expect_status(&gateway, writing, 400, &["topic=shop/a&mode=direct&durable=true", "topic=shop/a&delay=1"]);
}

#[test]
fn a_login_that_cannot_work_stops_the_start() {
    let faults = [
        ("url = 'artemis://127.0.0.1/vhost'", "nothing after the port"),
        ("url = 'artemis://:secret@127.0.0.1'", "no user"),
        ("url = 'solace://127.0.0.1'\nsasl_mechanism = 'EXTERNAL'", "cert_file"),
    ];
    for (table, fault) in faults {
        let exit = Gateway::builder().config(&format!("[connections.main]\n{table}")).try_start().expect_err("an exit");
        assert!(exit.stderr.contains(fault), "{}", exit.stderr);
    }
}
