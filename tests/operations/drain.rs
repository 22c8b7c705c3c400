use std::net::TcpStream;

use serde_json::json;
use testkit::{End, Gateway, Signal, Transport, eventually};

#[test]
fn streams_end_so_that_clients_know_to_resume() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut gateway = Gateway::start();
        let _idle = gateway.connect();
        let subscribers = Transport::ALL.map(|transport| gateway.subscribe(transport, "/events/a"));
        gateway.signal(signal);
        let [mut ndjson, mut sse, mut socket] = subscribers;
        let (messages, end) = ndjson.read_to_end();
        assert_eq!(messages[0].json()["error"], "connection_unavailable");
        assert_ne!(end, End::Complete);
        sse.read_to_end();
        socket.read_to_end();
        assert_eq!(socket.close_code(), Some(1001));
        assert_eq!(gateway.wait().code(), Some(0));
        assert!(!gateway.logs().contains("still open"), "{}", gateway.logs());
    }
}

#[test]
fn a_request_in_flight_gets_its_result() {
    let mut gateway = Gateway::start();
    let mut call = gateway.post("/events/a").header("Content-Length", "4").header("Expect", "100-continue").open();
    assert_eq!(call.read_head().status, 100);
    call.write("ab");
    gateway.signal(Signal::TERM);
    eventually("the port is closed", || TcpStream::connect(gateway.address()).is_err());
    call.write("cd");
    let response = call.read_response();
    assert_eq!((response.published().len(), response.header("connection")), (1, Some("close")));
    drop(call);
    assert_eq!(gateway.wait().code(), Some(0));
}

#[test]
fn what_was_acknowledged_stays_so_and_the_rest_returns() {
    let dir = tempfile::tempdir().unwrap();
    let mut gateway = Gateway::builder().data_dir(dir.path()).start();
    let mut worker = gateway.subscribe(Transport::Ndjson, "/events/jobs?group=workers&acks=client");
    gateway.publish_all("/events/jobs", (0..4).map(|n| json!(n)));
    let jobs = worker.events(4);
    worker.ack_all(&[jobs[0].clone(), jobs[2].clone()]);
    assert_eq!(gateway.stop().code(), Some(0));

    gateway.restart();
    gateway.publish("/events/jobs", &json!(4));
    let jobs = gateway.subscribe(Transport::Ndjson, "/events/jobs?group=workers&take=3").rest();
    assert_eq!(jobs.iter().map(|job| job["data"].as_u64().unwrap()).collect::<Vec<_>>(), [1, 3, 4]);
}

#[test]
fn readiness_drops_first_and_a_second_signal_cuts_the_wait_short() {
    let mut gateway = Gateway::with_config("limits.drain_delay_ms = 600000");
    let mut subscriber = gateway.subscribe(Transport::Ndjson, "/events/a");
    gateway.signal(Signal::TERM);
    gateway.wait_not_ready();
    assert_eq!(gateway.get("/healthz").send().status, 200);
    gateway.publish("/events/a", &json!(1));
    assert_eq!(subscriber.event()["data"], 1);
    assert_eq!(gateway.stop().code(), Some(0));
}

#[test]
fn a_client_that_never_finishes_holds_the_drain_only_until_its_timeout() {
    let mut gateway = Gateway::with_config("limits.drain_timeout_ms = 200");
    let mut stuck = gateway.post("/events/a").header("Content-Length", "4").header("Expect", "100-continue").open();
    assert_eq!(stuck.read_head().status, 100);
    assert_eq!(gateway.stop().code(), Some(0));
    assert!(gateway.logs().contains("drain_timeout_ms"));
}
