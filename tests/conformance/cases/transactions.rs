//! Acknowledgements and events that take effect together or not at all.

use serde_json::{Value, json};
use testkit::{Subscriber, Transport, expect_events, sorted};

use crate::case::{Case, case, has_acks};
use crate::fixture::{Place, Usage};
use crate::rig::{QUIET, Rig, structured};

pub fn cases() -> Vec<Case> {
    let of_acks = [
        case!(a_commit_stores_the_acks),
        case!(a_rollback_brings_everything_since_begin_again),
        case!(a_lost_connection_brings_everything_since_begin_again),
    ];
    let of_events = [
        case!(a_request_is_published_whole).once(),
        case!(a_request_with_a_bad_event_publishes_nothing).once(),
        case!(a_broken_request_publishes_nothing).once(),
        case!(reading_goes_on_past_committed_requests).once(),
        case!(a_commit_publishes_and_acknowledges).over(&[Transport::WebSocket]),
        case!(a_rollback_does_neither).over(&[Transport::WebSocket]),
        case!(a_lost_socket_does_neither).over(&[Transport::WebSocket]),
    ];
    let of_events = of_events.map(|case| case.when(|broker| broker.transactions));
    of_acks.map(|case| case.when(has_acks)).into_iter().chain(of_events).collect()
}

/// A queue whose worker has committed event 0, and acknowledged 1 and 2 in an open transaction.
fn in_transaction(rig: &Rig, options: &str) -> (Place, Subscriber) {
    let place = rig.place(Usage::Shared);
    let mut worker = rig.subscribe(&place, &format!("acks=client{options}"));
    for number in 0..3 {
        if number < 2 {
            worker.command_ok(&json!({"begin": true}));
        }
        rig.publish(&place, number..number + 1);
        let event = expect_events(&mut worker, number..number + 1).remove(0);
        worker.ack(&event);
        if number == 0 {
            worker.command_ok(&json!({"commit": true}));
        }
    }
    (place, worker)
}

fn a_commit_stores_the_acks(rig: &Rig) {
    let (place, mut worker) = in_transaction(rig, "");
    worker.command_ok(&json!({"commit": true}));
    worker.close();
    rig.expect_waiting(&place, []);
}

fn a_rollback_brings_everything_since_begin_again(rig: &Rig) {
    let (place, mut worker) = in_transaction(rig, "");
    worker.command_ok(&json!({"rollback": true}));
    assert_eq!(sorted(&worker.events(2)), [1, 2]);
    rig.expect_nothing_more(&mut worker, &place);
}

fn a_lost_connection_brings_everything_since_begin_again(rig: &Rig) {
    let (place, worker) = in_transaction(rig, "");
    worker.reset();
    rig.expect_waiting(&place, 1..3);
}

fn a_request_is_published_whole(rig: &Rig) {
    let place = rig.place(Usage::Shared);
    let mut member = rig.subscribe(&place, "");
    let options = format!("transaction=true&group_id={}", place.group);
    let mut upload = rig.post(&place, &options).content_type("application/x-ndjson").chunked();
    upload.write_chunk((0..150).map(|number| format!("{}\n", json!({"n": number}))).collect::<String>());
    member.expect_silence(QUIET);
    upload.finish();
    let results = upload.read_response().published();
    let ids = |lines: &[Value]| Vec::from_iter(lines.iter().map(|line| line["id"].clone()));
    assert_eq!(ids(&results), ids(&expect_events(&mut member, 0..150)));
}

fn a_request_with_a_bad_event_publishes_nothing(rig: &Rig) {
    let place = rig.place(Usage::Broadcast);
    let mut subscriber = rig.subscribe(&place, "");
    let request = rig.post(&place, "transaction=true").content_type("application/x-ndjson");
    let results = request.body("{\"n\":0}\n{\n{\"n\":2}\n").send().lines();
    assert_eq!(Vec::from_iter(results.iter().map(|result| result["published"].clone())), [false; 3]);
    rig.expect_nothing_more(&mut subscriber, &place);
}

fn a_broken_request_publishes_nothing(rig: &Rig) {
    let place = rig.place(Usage::Broadcast);
    let mut subscriber = rig.subscribe(&place, "");
    let mut upload = rig.post(&place, "transaction=true").content_type("application/x-ndjson").chunked();
    upload.write_chunk("{\"n\":0}\n");
    drop(upload);
    rig.expect_nothing_more(&mut subscriber, &place);
}

fn reading_goes_on_past_committed_requests(rig: &Rig) {
    let place = rig.queue();
    for number in 0..2 {
        rig.post(&place, "transaction=true").json(&json!({"n": number})).send().published();
    }
    assert_eq!(sorted(&rig.subscribe(&place, "take=2&delivery=at-least-once").rest()), [0, 1]);
    rig.expect_waiting(&place, []);
}

/// A worker in a transaction that has also published the events 10 and 11, and a reader of those.
struct Worker {
    input: Place,
    socket: Subscriber,
    output: Place,
    reader: Subscriber,
}

impl Worker {
    fn new(rig: &Rig) -> Self {
        let output = rig.place(Usage::Broadcast);
        let mut reader = rig.subscribe(&output, "");
        let (input, mut socket) = in_transaction(rig, &format!("&publish_topic={}", output.name));
        for number in 10..12 {
            socket.send_text(&structured(number).to_string());
        }
        reader.expect_silence(QUIET);
        Self { input, socket, output, reader }
    }
}

fn a_commit_publishes_and_acknowledges(rig: &Rig) {
    let Worker { input, mut socket, output, mut reader } = Worker::new(rig);
    socket.command_ok(&json!({"commit": true}));
    socket.close();
    expect_events(&mut reader, 10..12);
    rig.expect_nothing_more(&mut reader, &output);
    rig.expect_waiting(&input, []);
}

fn a_rollback_does_neither(rig: &Rig) {
    let Worker { mut socket, output, mut reader, .. } = Worker::new(rig);
    socket.command_ok(&json!({"rollback": true}));
    assert_eq!(sorted(&socket.events(2)), [1, 2]);
    // What was rolled back does not ride along with the next commit.
    socket.command_ok(&json!({"begin": true}));
    socket.command_ok(&json!({"commit": true}));
    rig.expect_nothing_more(&mut reader, &output);
}

fn a_lost_socket_does_neither(rig: &Rig) {
    let Worker { input, socket, output, mut reader } = Worker::new(rig);
    socket.reset();
    rig.expect_waiting(&input, 1..3);
    rig.expect_nothing_more(&mut reader, &output);
}
