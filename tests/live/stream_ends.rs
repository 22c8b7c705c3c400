//! A stream that ends early says so, and takes nothing with it.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use serde_json::json;
use testkit::{End, Gateway, PATIENCE, Signal, Transport, expect_events};

use crate::publish_numbers;

#[test]
fn in_http_10_a_cut_stream_ends_with_a_reset_after_all_that_was_written() {
    let gateway = Gateway::start();
    publish_numbers(&gateway, "/events/t", 0..2, 0);
    let open = |options: &str| {
        let mut client = TcpStream::connect(gateway.address()).unwrap();
        client.set_read_timeout(Some(PATIENCE)).unwrap();
        write!(client, "GET /events/t?from=earliest&{options} HTTP/1.0\r\nHost: localhost\r\n\r\n").unwrap();
        client.read_exact(&mut [0]).unwrap();
        client
    };
    open("take=2").read_to_end(&mut Vec::new()).unwrap();
    let (mut raw, mut structured, mut text) = (open("format=raw"), open(""), String::new());
    gateway.signal(Signal::TERM);
    assert_eq!(raw.read_to_end(&mut Vec::new()).unwrap_err().kind(), ErrorKind::ConnectionReset);
    assert_eq!(structured.read_to_string(&mut text).unwrap_err().kind(), ErrorKind::ConnectionReset);
    assert!(text.contains("shutting down"), "{text}");
}

#[test]
fn frames_that_cross_the_close_are_published_unless_their_sender_can_tell() {
    let gateway = Gateway::start();
    let mut reader = gateway.subscribe(Transport::Ndjson, "/events/out");
    for (options, number) in [("publish_results=true", 100), ("control=true", 101), ("", 0)] {
        let mut socket =
            gateway.subscribe(Transport::WebSocket, &format!("/events/in?duration=700&publish_topic=out&{options}"));
        // The close frame has come, and the client has not read it. Sent at once, it could be read with the handshake.
        assert_eq!(socket.websocket().get_ref().peek(&mut [0]).unwrap(), 1);
        socket.send_text(&json!({"n": number}).to_string());
        assert_eq!(socket.read_to_end(), (Vec::new(), End::Complete));
    }
    expect_events(&mut reader, 0..1);
}

/// Pulsar's readers reconnect in the background, so the engine sees only silence.
#[cfg(feature = "pulsar")]
#[test]
#[ignore = "needs Pulsar"]
fn the_silence_of_a_broker_that_is_down_is_no_complete_stream() {
    use testkit::{Relay, required_env, unique};

    let (relay, url) = Relay::for_url(&required_env("TEST_PULSAR_URL"));
    let gateway = crate::gateway(&url, "", "");
    let target = format!("/events/{}?from=earliest", unique("down"));
    let streams = ["poll_timeout=4000", "duration=4000&control=true"]
        .map(|options| gateway.subscribe(Transport::Ndjson, &format!("{target}&{options}")));
    relay.cut();
    for mut stream in streams {
        let (lines, end) = stream.read_to_end();
        assert_eq!((&lines[0].json()["error"], end), (&json!("connection_unavailable"), End::Cut));
    }
}

#[cfg(feature = "redis")]
#[test]
fn calls_that_find_the_broker_down_are_counted_as_refused() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let gateway = Gateway::builder().broker(&format!("redis://{}", silent.local_addr().unwrap())).start();
    for transport in Transport::ALL {
        gateway.get("/events/t").try_subscribe(transport).unwrap_err().expect_error(503, "connection_unavailable");
    }
    let mut browser = gateway.get("/events/t").header("Last-Event-ID", "1").subscribe(Transport::Sse);
    assert_eq!(browser.frame().retry.as_deref(), Some("1000"));
    assert_eq!(gateway.get("/admin/status").send().json()["routes"][0]["traffic"]["refused"], 4);
}
