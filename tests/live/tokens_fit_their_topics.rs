use serde_json::json;
use testkit::{Transport, required_env, unique};

use crate::{gateway, publish_numbers};

#[test]
#[ignore = "needs Kafka"]
fn a_token_of_other_topics_is_refused() {
    let gateway = gateway(&required_env("TEST_KAFKA_URL"), "", "");
    let [one, other] = ["one", "other"].map(|name| format!("/events/{}", unique(name)));
    [&one, &other].into_iter().for_each(|target| publish_numbers(&gateway, target, 0..1, 0));
    let event = gateway.subscribe(Transport::Ndjson, &format!("{one}?from=earliest&positions=true")).event();
    for control in [false, true] {
        let resume =
            gateway.get(&other).option("after", event["position"].as_str().unwrap()).option("control", control);
        let refusal = resume.try_subscribe(Transport::Ndjson).expect_err("a refusal");
        assert!(refusal.expect_error(410, "position_expired").contains("other topics"));
    }
}

#[test]
#[ignore = "needs Kafka"]
fn a_topic_that_leaves_takes_its_part_of_the_token_along() {
    let gateway = gateway(&required_env("TEST_KAFKA_URL"), "", "");
    let (stays, leaves) = (format!("/events/{}", unique("stays")), unique("leaves"));
    publish_numbers(&gateway, &stays, 0..1, 0);
    publish_numbers(&gateway, &format!("/events/{leaves}"), 0..1, 0);
    let mut subscriber =
        gateway.subscribe(Transport::Ndjson, &format!("{stays}?from=earliest&positions=true&control=true"));
    let before = subscriber.event();
    subscriber.command_ok(&json!({ "subscribe": { "topics": [leaves] } }));
    subscriber.command_ok(&json!({ "unsubscribe": { "topics": [leaves] } }));
    publish_numbers(&gateway, &stays, 1..2, 0);
    assert_eq!(subscriber.event()["position"].to_string().len(), before["position"].to_string().len());
}
