//! Every event gets a true result, in the order of the input.

use serde_json::{Value, json};
use testkit::expect_events;

use crate::case::{Case, can_share, case};
use crate::fixture::Usage;
use crate::rig::{Rig, structured};

pub fn cases() -> Vec<Case> {
    vec![
        Case::new("results_match_a_broadcast", |rig| results_match(rig, Usage::Broadcast)),
        Case::new("results_match_a_shared_read", |rig| results_match(rig, Usage::Shared)).when(can_share),
        Case::new("results_match_a_replayable_read", |rig| results_match(rig, Usage::Replayable))
            .when(|broker| !broker.replay.is_empty()),
        case!(a_bad_line_fails_alone).once(),
        case!(a_result_comes_while_the_upload_is_open).once(),
        case!(a_batch_is_published_in_order).once(),
        case!(the_brokers_own_word_stands_for_topic).once().when(|broker| broker.topic_alias.is_some()),
        case!(websocket_frames_are_published_and_answered).once(),
    ]
}

fn results_match(rig: &Rig, usage: Usage) {
    // Several batches to the broker.
    const COUNT: u64 = 250;
    let place = rig.place(usage);
    let mut subscriber = rig.subscribe(&place, "");
    let results = rig.publish(&place, 0..COUNT);
    let details: Vec<Value> = results.iter().map(|result| result["details"].clone()).collect();
    rig.fixture.check_details(&place, &details);
    for (event, result) in expect_events(&mut subscriber, 0..COUNT).iter().zip(&results) {
        assert_eq!(event["id"], result["id"]);
        rig.fixture.check_extensions(&place, event, &result["details"]);
    }
}

fn a_bad_line_fails_alone(rig: &Rig) {
    let place = rig.place(Usage::Broadcast);
    let mut subscriber = rig.subscribe(&place, "");
    let body = "{\"n\":0}\n{\"n\":7}{\"n\":8}\n{\"n\":1}\n";
    let response = rig.post(&place, "").content_type("application/x-ndjson").body(body).send();
    assert_eq!(response.status, 200);
    let results = response.lines();
    assert_eq!(Vec::from_iter(results.iter().map(|result| result["published"].clone())), [true, false, true]);
    assert_eq!((&results[1]["error"], &results[1]["line"]), (&json!("invalid_event"), &json!(2)));
    expect_events(&mut subscriber, 0..2);
}

fn a_result_comes_while_the_upload_is_open(rig: &Rig) {
    let place = rig.place(Usage::Broadcast);
    let mut subscriber = rig.subscribe(&place, "");
    let mut upload = rig.post(&place, "").content_type("application/x-ndjson").chunked();
    upload.write_chunk("{\"n\":0}\n");
    assert_eq!(upload.read_head().status, 200);
    let result: Value = upload.read_line().expect("a result").parse().expect("a JSON line");
    assert_eq!(result["published"], true);
    // Valid JSON, but the connection breaks before its line ends.
    upload.write_chunk("{\"n\":1}");
    drop(upload);
    expect_events(&mut subscriber, 0..1);
    rig.expect_nothing_more(&mut subscriber, &place);
}

fn a_batch_is_published_in_order(rig: &Rig) {
    let place = rig.place(Usage::Broadcast);
    let mut subscriber = rig.subscribe(&place, "");
    let batch = Value::from_iter((0..5).map(structured));
    let request = rig.post(&place, "").content_type("application/cloudevents-batch+json").body(batch.to_string());
    let results = request.send().published();
    for (index, event) in expect_events(&mut subscriber, 0..5).iter().enumerate() {
        assert_eq!((&event["id"], &results[index]["id"]), (&batch[index]["id"], &batch[index]["id"]));
    }
}

fn the_brokers_own_word_stands_for_topic(rig: &Rig) {
    let place = rig.topic(&testkit::unique("suite"));
    let target = format!("/events?{}={}", rig.broker.topic_alias.expect("an alias"), place.name);
    let mut subscriber = rig.gateway.subscribe(rig.transport, &target);
    rig.gateway.publish(&target, &json!({"n": 0}));
    rig.gateway.publish(&format!("/events?topic={}", place.name), &json!({"n": 1}));
    expect_events(&mut subscriber, 0..2);
}

fn websocket_frames_are_published_and_answered(rig: &Rig) {
    let place = rig.topic(&testkit::unique("suite"));
    let mut subscriber = rig.subscribe(&place, "");
    let target = format!("/events?topic={}&consume=false&publish_results=true", place.name);
    let mut socket = rig.gateway.subscribe(testkit::Transport::WebSocket, &target);
    let sent: Vec<Value> = (0..20).map(structured).collect();
    for event in &sent {
        socket.send_text(&event.to_string());
    }
    for event in &sent {
        let result = socket.result();
        assert_eq!((&result["published"], &result["id"]), (&json!(true), &event["id"]), "{result}");
    }
    expect_events(&mut subscriber, 0..20);
}
