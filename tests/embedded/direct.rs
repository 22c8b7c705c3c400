//! Topics, wildcards and the history.

use super::*;

#[test]
fn wildcards_match_by_level() {
    let gateway = start("");
    let topics = ["a", "a/b", "a/bc", "a/b/c", "x/b"];
    let cases: [(&str, &[u64]); 5] =
        [("a/*", &[1, 2]), ("a/>", &[1, 2, 3]), ("*/b", &[1, 4]), ("a/bc*", &[2]), ("a/>,*/b,a/b", &[1, 2, 3, 4])];
    let subscribers =
        cases.map(|(filters, _)| subscribe(&gateway, &format!("topics={},end", testkit::encode(filters))));
    for (number, topic) in (0..).zip(topics) {
        publish(&gateway, &format!("topic={topic}"), [number]);
    }
    publish(&gateway, "topic=end", [99]);
    for (mut subscriber, (filters, expected)) in subscribers.into_iter().zip(cases) {
        assert_eq!(numbers(&subscriber.events(expected.len() + 1)), [expected, &[99]].concat(), "{filters}");
    }
}

#[test]
fn mistaken_names_and_modes_are_refused_by_name() {
    let gateway = start("");
    for (query, option) in [("topic=a/*", "topic"), ("topic=a&mode=guaranteed", "mode"), ("topic=a&queue=q", "queue")] {
        let response = gateway.post(&format!("/events?{query}")).json(&json!(1)).send();
        assert!(response.expect_error(400, "bad_request").contains(option), "{query}");
    }
    for (query, cause) in [("topic=a/%3E/b", "wildcard"), ("queue=q&group=g", "group")] {
        assert!(gateway.get(&format!("/events?{query}")).send().expect_error(400, "bad_request").contains(cause));
    }
}

#[test]
fn a_position_over_thousands_of_topics_is_short_and_belongs_to_its_process() {
    let mut gateway = start("");
    let events = (0..3000)
        .map(|n| json!({"value": {"type": "json", "data": n}, "vendor_metadata": {"topic": format!("t/{n}")}}));
    let envelope = json!({"events": events.collect::<Vec<_>>()});
    let request = gateway.post("/events?topic=t").content_type("application/vnd.cloud-apim-event-broker+json");
    request.body(envelope.to_string()).send().published();

    let events = take(&gateway, "topic=t/*&from=earliest&positions=true", 2999);
    let position = events[2998]["position"].as_str().unwrap();
    assert!(position.len() < 40, "{position}");
    let resume = format!("topic=t/*&after={position}");
    assert_eq!(numbers(&take(&gateway, &resume, 1)), [2999]);

    gateway.restart();
    gateway.get(&format!("/events?{resume}")).send().expect_error(410, "position_expired");
}
