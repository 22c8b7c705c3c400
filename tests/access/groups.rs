//! No tenant joins another's group, or passes for one of its members.

use serde_json::json;
use testkit::{Gateway, Transport};

use crate::{Bearer, CREDENTIALS, key, refusal};

/// A URL's scheme, the route's keys, queries that are refused, and queries that get as far as the broker.
type Dialect = (&'static str, &'static str, &'static [&'static str], &'static [&'static str]);

const DOTTED: &str = "allowed_topics = ['${key.tenant}.*', 'public.*']";
const SLASHED: &str = "allowed_topics = ['${key.tenant}/*', 'public/*']";

const DIALECTS: &[Dialect] = &[
    #[cfg(feature = "kafka")]
    (
        "kafka",
        DOTTED,
        &[
            "topic=acme.a&group=other.g",
            "topic=acme.a&group_id=g",
            "pattern=.*&subscription=acme",
            "topic=public.a&group=public.g",
            "topic=acme.a&group=acme.g&group_instance_id=other.1",
            "topic=acme.a&client_id=other.1",
        ],
        &["topic=public.a&group=acme.g&group_instance_id=acme.1&client_id=acme.1", "topic=public.a"],
    ),
    #[cfg(feature = "kafka")]
    (
        "kafka",
        "allowed_topics = ['${key.tenant}.*']\nallowed_groups = ['team-${key.tenant}', 'everyone']",
        &["topic=acme.a&group=acme.g", "topic=acme.a&group=team-other"],
        &["topic=acme.a&group=team-acme", "topic=acme.a&group=everyone"],
    ),
    #[cfg(feature = "kafka")]
    ("kafka", "allowed_groups = ['web-*']", &["topic=a&group=billing"], &["topic=a&group=web-1"]),
    #[cfg(feature = "kafka")]
    ("kafka", "allowed_topics = ['${key.tenant}.*']\nallowed_groups = '*'", &[], &["topic=acme.a&group=any"]),
    #[cfg(feature = "pulsar")]
    ("pulsar", DOTTED, &["topic=public.a&subscription=other.g"], &["topic=public.a&subscription=acme.g"]),
    #[cfg(feature = "redis")]
    (
        "redis-streams",
        DOTTED,
        &["stream=public.a&group=other.g", "stream=public.a&group=acme.g&consumer=other.1"],
        &["stream=public.a&group=acme.g&consumer=acme.1"],
    ),
    #[cfg(feature = "mqtt")]
    ("mqtt", SLASHED, &["topic=public/a&group=other:g", "topic=public/a&group=acme"], &["topic=acme/a&group=acme:g"]),
    #[cfg(feature = "amqp10")]
    ("artemis", DOTTED, &["topic=acme.a&group=other.g", "topic=acme.a&group=public.g"], &["topic=acme.a&group=acme.g"]),
    #[cfg(feature = "amqp10")]
    ("solace", SLASHED, &["topic=acme/a&group=other/g"], &["topic=acme/a&group=acme/g"]),
    ("embedded", SLASHED, &["topic=public/a&group=other/g", "topic=public/a&group=public/g"], &[]),
    (
        "embedded",
        "allowed_topics = ['${key.tenant}.*']\nallowed_groups = 'g.${key.tenant}'",
        &["topic=acme.a&group=acme.g"],
        &[],
    ),
];

#[test]
fn each_brokers_names_for_groups_and_members_are_held() {
    // Names are judged before the broker is reached, so a 503 shows that a name has passed.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let table = |(n, (scheme, keys, ..)): (usize, &Dialect)| {
        let host = if *scheme == "embedded" { String::new() } else { silent.local_addr().unwrap().to_string() };
        format!(
            "[connections.c{n}]\nurl = '{scheme}://{host}'\n[[routes]]\nid = 'r{n}'\npath = '/{n}'\n\
             connection = 'c{n}'\naccess = [{{ keys = 'acme' }}]\nallowed_overrides = '*'\n{keys}\n"
        )
    };
    let tables: String = DIALECTS.iter().enumerate().map(table).collect();
    let gateway = Gateway::with_config(&format!("{CREDENTIALS}{tables}"));
    for (n, (scheme, _, refused, passed)) in DIALECTS.iter().enumerate() {
        let answer = |query, transport| refusal(gateway.get(&format!("/{n}?{query}")).bearer(&key("acme")), transport);
        for query in *refused {
            for transport in Transport::ALL {
                let description = answer(query, transport).expect_error(400, "bad_request");
                assert!(description.contains("allowed_groups"), "{scheme}: {query}: {description}");
            }
        }
        for query in *passed {
            let response = answer(query, Transport::Ndjson);
            assert_eq!(response.status, 503, "{scheme}: {query}: {response:?}");
        }
    }
}

const ROUTES: &str = r#"
[[routes]]
id = "listed"
path = ["/listed/{group}"]
access = [{ keys = ["acme"] }]
options = { topic = "${key.tenant}/jobs", group = "${path.group}" }
allowed_topics = ["${key.tenant}/*"]
allowed_groups = ["${key.tenant}-*"]

[[routes]]
id = "given"
path = "/given"
access = [{ keys = ["acme"] }]
options = { topic = "jobs", group = "${key.tenant}" }
allowed_overrides = ["group"]
"#;

#[test]
fn a_group_from_the_path_is_held_and_one_from_credentials_stays() {
    let gateway = Gateway::with_config(&format!("{CREDENTIALS}{ROUTES}"));
    let get = |target| gateway.get(target).bearer(&key("acme"));
    let description = refusal(get("/listed/other-workers"), Transport::Ndjson).expect_error(400, "bad_request");
    assert!(description.ends_with("allowed_groups: `acme-*`"), "{description}");
    refusal(get("/given?group_id=other"), Transport::Ndjson).expect_error(403, "forbidden");

    for target in ["/listed/acme-workers", "/given?group=acme"] {
        let mut member = get(target).subscribe(Transport::Ndjson);
        gateway.post(target.split('?').next().unwrap()).bearer(&key("acme")).json(&json!(target)).send().published();
        assert_eq!(member.event()["data"], target);
    }
}
