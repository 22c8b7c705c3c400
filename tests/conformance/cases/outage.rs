//! A stalled broker holds uploads back. While it is down every call is told so, and the gateway comes back by itself.

use std::io::{ErrorKind, Write};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use testkit::{
    Connection, End, Polled, Relay, Response, Server, Signal, Subscriber, Transport, eventually, expect_events, number,
};

use crate::case::{Case, case};
use crate::fixture::{Hosting, Place, Usage};
use crate::rig::{QUIET, Rig};

pub fn cases() -> Vec<Case> {
    vec![case!(calls_get_503_until_the_broker_is_back).once().when_in_gateway(false)]
}

enum Switch {
    Relay(Relay),
    Server(Server),
}

/// Far more than an upload's window and the sockets' buffers hold together.
const ENDLESS_BYTES: usize = 96 << 20;

/// One trial, since a private server is slow to start.
fn calls_get_503_until_the_broker_is_back(shared: &Rig) {
    let stand = shared.stand;
    let (mut switch, fixture, url) = if let Hosting::Advertised(script) = stand.subject.hosting {
        let server = Server::start(script);
        let fixture = (stand.subject.open)(&|name| server.env(name));
        let url = fixture.url();
        (Switch::Server(server), Arc::from(fixture), url)
    } else {
        let (relay, url) = Relay::for_url(&shared.fixture.url());
        (Switch::Relay(relay), Arc::clone(&shared.fixture), url)
    };
    let launch = || Rig {
        gateway: Arc::new(stand.launch(&*fixture, &url, "")),
        fixture: Arc::clone(&fixture),
        ..shared.clone()
    };

    let rig = launch();
    rig.gateway.wait_ready();
    let place = rig.place(Usage::Broadcast);
    let browser = carry_an_event(&Rig { transport: Transport::Sse, ..rig.clone() }, &place);
    let last_event_id = browser.last_event_id().expect("an id");
    let mut witness = carry_an_event(&rig, &place);

    let crowded = rig.place(Usage::Broadcast);
    let _listener = carry_an_event(&rig, &crowded);
    let mut upload = rig.post(&crowded, "").content_type("text/plain").chunked();
    upload.write_chunk("first\n");
    assert_eq!(upload.read_head().status, 200);
    assert_eq!(next_result(&mut upload).expect("a result")["published"], true);

    match &switch {
        Switch::Relay(relay) => relay.stall_replies(),
        Switch::Server(server) => server.signal(Signal::STOP),
    }
    let sent = send_until_held_back(&upload);
    match &mut switch {
        Switch::Relay(relay) => relay.cut(),
        Switch::Server(server) => server.kill(),
    }
    expect_unknown_outcomes(upload, sent);
    expect_unavailable(&rig, &place, last_event_id);
    let latecomer = launch();
    expect_unavailable(&latecomer, &place, last_event_id);

    match &mut switch {
        Switch::Relay(relay) => relay.heal(),
        Switch::Server(server) => server.restart(),
    }
    // Through the other gateway, and at once, so that events may come before the stream has been mended.
    latecomer.gateway.wait_ready();
    expect_whole_or_cut(&latecomer, &place, &mut witness);
    for rig in [&rig, &latecomer] {
        rig.gateway.wait_ready();
        carry_an_event(rig, &rig.place(Usage::Broadcast));
    }
}

fn carry_an_event(rig: &Rig, place: &Place) -> Subscriber {
    let mut subscriber = rig.subscribe(place, "");
    rig.publish(place, 0..1);
    expect_events(&mut subscriber, 0..1);
    subscriber
}

/// Gives the number of whole lines that the socket took.
fn send_until_held_back(upload: &Connection) -> usize {
    let line = "x".repeat(16 * 1024 - 1) + "\n";
    let chunk = format!("{:x}\r\n{line}\r\n", line.len());
    let mut socket = upload.socket();
    socket.set_write_timeout(Some(Duration::from_secs(1))).expect("the socket is open");
    for sent in 0..ENDLESS_BYTES / line.len() {
        match socket.write_all(chunk.as_bytes()) {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => return sent,
            Err(error) => panic!("the upload broke: {error}"),
        }
    }
    panic!("the gateway read {ENDLESS_BYTES} bytes for a broker that answers nothing");
}

/// The first line went to a broker whose answer never came. No line is called stored, and none lacks a result.
fn expect_unknown_outcomes(mut upload: Connection, sent: usize) {
    upload.shut_down_writes();
    let results: Vec<Value> = std::iter::from_fn(|| next_result(&mut upload)).collect();
    assert!(results.len() > sent, "{} results for {sent} lines and a fragment", results.len());
    assert_eq!(results[0]["maybe_published"], true, "{}", results[0]);
    for (result, line) in results.iter().zip(2..) {
        assert_eq!((&result["published"], &result["line"]), (&json!(false), &json!(line)), "{result}");
    }
}

fn next_result(upload: &mut Connection) -> Option<Value> {
    upload.read_line().map(|line| serde_json::from_str(&line).expect("a result is JSON"))
}

fn expect_unavailable(rig: &Rig, place: &Place, last_event_id: &str) {
    let expect_503 = |response: Response| {
        response.expect_error(503, "connection_unavailable");
        assert!(response.header("retry-after").is_some(), "{:?}", response.headers);
    };
    rig.gateway.wait_not_ready();
    // Each shard learns of it by itself. Until then a publish may fail in another way, but never succeed.
    let mut in_a_row = 0;
    eventually("every shard knows", || {
        let response = rig.post(place, "").json(&json!({"n": 1})).send();
        assert!(matches!(response.status, 502 | 503), "{response:?}");
        in_a_row = if response.status == 503 { in_a_row + 1 } else { 0 };
        in_a_row == 16
    });
    assert_eq!(rig.gateway.get("/healthz").send().status, 200);
    expect_503(rig.post(place, "").json(&json!({"n": 1})).send());
    for transport in Transport::ALL {
        expect_503(rig.get(place, "").try_subscribe(transport).expect_err("a refusal"));
    }
    // An EventSource would give up for good on a 503.
    let mut browser = rig.get(place, "").header("Last-Event-ID", last_event_id).subscribe(Transport::Sse);
    assert_eq!(browser.frame().retry.as_deref(), Some("1000"));
    assert_eq!(browser.read_to_end().0, []);
}

/// A stream that saw the outage either goes on without a gap, or ends in a way that no client takes for complete.
fn expect_whole_or_cut(rig: &Rig, place: &Place, witness: &mut Subscriber) {
    let (mut next, mut first_stored) = (2, None);
    eventually("the old stream brings an event or an error", || {
        // It fails where nobody listens any more and the broker reports that.
        if rig.post(place, "").json(&json!({"n": next})).send().status == 200 {
            first_stored.get_or_insert(next);
        }
        next += 1;
        match witness.poll_message(QUIET) {
            Polled::Silent => false,
            Polled::Ready(message) if message.json().get("specversion").is_some() => {
                let came = number(&message.json());
                assert!(
                    first_stored.is_none_or(|first| came <= first),
                    "{came} came, and {first_stored:?} was skipped"
                );
                first_stored == Some(came)
            }
            Polled::Ready(message) => {
                assert!(message.json()["error"].is_string(), "{message:?}");
                assert_eq!(witness.read_to_end(), (Vec::new(), End::Cut));
                true
            }
            Polled::Ended(end) => panic!("the stream ended without an error line: {end:?}"),
        }
    });
}
