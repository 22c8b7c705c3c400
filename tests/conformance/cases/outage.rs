//! While the broker is down every call is told so, and the gateway comes back by itself.

use std::sync::Arc;

use serde_json::json;
use testkit::{End, Polled, Relay, Response, Server, Subscriber, Transport, eventually};

use crate::case::{Case, case};
use crate::fixture::{Hosting, Place, Usage};
use crate::rig::{QUIET, Rig, expect_events};

pub fn cases() -> Vec<Case> {
    vec![case!(calls_get_503_until_the_broker_is_back).once().when_in_gateway(false)]
}

enum Switch {
    Relay(Relay),
    Server(Server),
}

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

    match &mut switch {
        Switch::Relay(relay) => relay.cut(),
        Switch::Server(server) => server.kill(),
    }
    expect_unavailable(&rig, &place, last_event_id);
    let latecomer = launch();
    expect_unavailable(&latecomer, &place, last_event_id);

    match &mut switch {
        Switch::Relay(relay) => relay.heal(),
        Switch::Server(server) => server.restart(),
    }
    for rig in [&rig, &latecomer] {
        rig.gateway.wait_ready();
        carry_an_event(rig, &rig.place(Usage::Broadcast));
    }
    expect_alive_or_cut(&rig, &place, &mut witness);
}

fn carry_an_event(rig: &Rig, place: &Place) -> Subscriber {
    let mut subscriber = rig.subscribe(place, "");
    rig.publish(place, 0..1);
    expect_events(&mut subscriber, 0..1);
    subscriber
}

fn expect_unavailable(rig: &Rig, place: &Place, last_event_id: &str) {
    let expect_503 = |response: Response| {
        response.expect_error(503, "connection_unavailable");
        assert!(response.header("retry-after").is_some(), "{:?}", response.headers);
    };
    eventually("the gateway is not ready", || rig.gateway.get("/readyz").send().status == 503);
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

/// A stream that saw the outage either goes on, or ends in a way that no client takes for complete.
fn expect_alive_or_cut(rig: &Rig, place: &Place, witness: &mut Subscriber) {
    eventually("the old stream brings an event or an error", || {
        // It fails where nobody listens any more and the broker reports that.
        rig.post(place, "").json(&json!({"n": 2})).send();
        match witness.poll_message(QUIET) {
            Polled::Silent => false,
            Polled::Ready(message) if message.json().get("specversion").is_some() => message.json()["data"]["n"] == 2,
            Polled::Ready(message) => {
                assert!(message.json()["error"].is_string(), "{message:?}");
                assert_eq!(witness.read_to_end(), (Vec::new(), End::Cut));
                true
            }
            Polled::Ended(end) => panic!("the stream ended without an error line: {end:?}"),
        }
    });
}
