use serde_json::json;
use testkit::{End, Gateway, Subscriber, Transport, expect_events};
use tungstenite::Message;
use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::frame::coding::{Data, OpCode};

use crate::{gateway, publish_numbers};

fn expect_close(socket: &mut Subscriber, code: u16, error: &str) {
    let (frames, _) = socket.read_to_end();
    assert_eq!(frames.last().expect("an error frame").json()["error"], error);
    assert_eq!(socket.close_code(), Some(code));
}

#[test]
fn the_subprotocol_is_accepted_when_offered() {
    let gateway = Gateway::start();
    let offer = |protocols| {
        gateway.get("/events/t").header("Sec-WebSocket-Protocol", protocols).subscribe(Transport::WebSocket)
    };
    assert_eq!(
        offer("cloudevents.avro, cloudevents.json").head().header("sec-websocket-protocol"),
        Some("cloudevents.json")
    );
    assert_eq!(offer("cloudevents.avro").head().header("sec-websocket-protocol"), None);
}

#[test]
fn an_upgrade_without_a_key_is_a_bad_request() {
    let request = Gateway::start();
    let upgrade = request.get("/events/t").header("Connection", "Upgrade").header("Upgrade", "websocket");
    assert!(
        upgrade
            .header("Sec-WebSocket-Version", "13")
            .send()
            .expect_error(400, "bad_request")
            .contains("Sec-WebSocket-Key")
    );
}

#[test]
fn a_ping_is_answered() {
    let gateway = Gateway::start();
    let mut socket = gateway.subscribe(Transport::WebSocket, "/events/t");
    socket.websocket().send(Message::Ping("there?".into())).unwrap();
    assert_eq!(socket.websocket().read().unwrap(), Message::Pong("there?".into()));
}

#[test]
fn a_fragmented_message_is_one_event() {
    let gateway = Gateway::start();
    let mut socket = gateway.subscribe(Transport::WebSocket, "/events/t");
    let (first, second) = "{\"t\":\"€\"}".as_bytes().split_at(7);
    socket.websocket().send(Message::Frame(Frame::message(first, OpCode::Data(Data::Text), false))).unwrap();
    socket.websocket().send(Message::Frame(Frame::message(second, OpCode::Data(Data::Continue), true))).unwrap();
    assert_eq!(socket.event()["data"], json!({ "t": "€" }));
}

#[test]
fn raw_frames_keep_their_kind_and_bytes() {
    let gateway = Gateway::start();
    let mut socket = gateway.subscribe(Transport::WebSocket, "/events/t?format=raw");
    socket.send_binary(&[0xff, 0, 10]);
    socket.send_text("two\nlines");
    let (binary, text) = (socket.message(), socket.message());
    assert_eq!((binary.is_binary, binary.data.unwrap()), (true, vec![0xff, 0, 10]));
    assert_eq!((text.is_binary, text.text().as_str()), (false, "two\nlines"));
}

#[test]
fn a_frame_past_the_limit_closes_with_1009_after_the_earlier_ones_are_published() {
    let gateway = gateway("embedded://", "", "[limits]\nmax_event_bytes = 2048");
    let mut socket = gateway.subscribe(Transport::WebSocket, "/events/t?consume=false&publish_results=true");
    socket.send_text(r#"{"n":0}"#);
    socket.send_binary(&[0; 2049]);
    assert_eq!(socket.result()["published"], true);
    expect_close(&mut socket, 1009, "too_large");
}

#[test]
fn text_that_is_not_utf8_closes_with_1007() {
    let gateway = Gateway::start();
    let mut socket = gateway.subscribe(Transport::WebSocket, "/events/t");
    socket.websocket().send(Message::Frame(Frame::message(vec![0xff], OpCode::Data(Data::Text), true))).unwrap();
    expect_close(&mut socket, 1007, "bad_request");
}

#[test]
fn a_failure_is_answered_even_if_no_results_were_asked_for() {
    let gateway = Gateway::start();
    let mut socket = gateway.subscribe(Transport::WebSocket, "/events/t?consume=false");
    socket.send_text(r#"{"n":0}"#);
    socket.send_text(r#"{"specversion":"1.0","id":"1","type":"t"}"#);
    let result = socket.result();
    assert_eq!((&result["published"], &result["error"]), (&json!(false), &json!("invalid_event")));
}

#[test]
fn frames_sent_right_before_a_close_are_published() {
    let gateway = Gateway::start();
    let mut reader = gateway.subscribe(Transport::Ndjson, "/events/t");
    let mut socket = gateway.subscribe(Transport::WebSocket, "/events/t?consume=false");
    (0..20_000).for_each(|n| socket.send_text(&json!({ "n": n }).to_string()));
    socket.close();
    expect_events(&mut reader, 0..20_000);
}

#[test]
fn without_commands_a_frame_that_looks_like_one_is_data() {
    let gateway = Gateway::start();
    let mut socket = gateway.subscribe(Transport::WebSocket, "/events/t");
    socket.send_text(r#"{"next":true}"#);
    assert_eq!(socket.event()["data"], json!({ "next": true }));
}

#[test]
fn a_silent_peer_is_dropped_and_its_events_go_to_another() {
    let gateway = gateway("embedded://", "", "[limits]\nsilent_peer_timeout_ms = 300");
    let mut silent = gateway.subscribe(Transport::WebSocket, "/events/t?group=g&acks=client&ack_timeout=600000");
    publish_numbers(&gateway, "/events/t", 0..1, 0);
    expect_events(&mut silent, 0..1);
    expect_events(&mut gateway.subscribe(Transport::Ndjson, "/events/t?group=g"), 0..1);
    assert_eq!(silent.read_to_end().1, End::Cut);
}

#[test]
fn a_transaction_past_its_limit_publishes_nothing() {
    let gateway = gateway("embedded://", "", "[limits]\nmax_transaction_bytes = 4096");
    let mut socket = gateway.subscribe(Transport::WebSocket, "/events/in?group=g&acks=client&publish_topic=out");
    socket.command_ok(&json!({ "begin": true }));
    (0..3).for_each(|_| socket.send_binary(&[0; 3000]));
    socket.send_text(r#"{"commit":true}"#);
    let answer = std::iter::repeat_with(|| socket.message().json()).find(|frame| frame["command"] == "commit").unwrap();
    assert!(answer["error_description"].as_str().unwrap().contains("4096 bytes"), "{answer}");
    assert!(gateway.subscribe(Transport::Ndjson, "/events/out?from=earliest&poll_timeout=200").rest().is_empty());
}

#[test]
fn heartbeats_do_not_keep_a_silent_peer() {
    let gateway = gateway("embedded://", "", "[limits]\nsilent_peer_timeout_ms = 600");
    let _silent = gateway.subscribe(Transport::WebSocket, "/events/t?heartbeat=20");
    crate::expect_feeds(&gateway, 0);
}
