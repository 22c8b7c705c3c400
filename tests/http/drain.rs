use std::net::TcpStream;

use testkit::{End, eventually};

use crate::harness::{get, on_both_drivers, post};

#[test]
fn a_drain_closes_idle_connections_and_lets_the_others_finish() {
    on_both_drivers(|running| {
        let mut idle = running.send(get("/hello"));
        idle.read_response();
        let mut upload = running.send(post("/echo", "Content-Length: 2") + "a");
        let mut stream = running.send(get("/silent"));
        stream.read_head();

        running.server.drain();
        assert_eq!(idle.read_until_closed(), b"");
        eventually("the port is closed", || TcpStream::connect(running.address).is_err());
        assert!(!running.has_stopped());

        upload.write("b");
        let response = upload.read_response();
        assert_eq!((response.text().as_str(), response.header("connection")), ("ab", Some("close")));
        drop(upload);
        running.probe.gate.notify_one();
        assert_eq!((stream.read_body(), stream.end()), (b"released".to_vec(), Some(End::Complete)));
        eventually("`serve` returns", || running.has_stopped());
    });
}

#[test]
fn requests_sent_before_the_drain_are_answered() {
    on_both_drivers(|running| {
        let clients: Vec<_> = (0..100).map(|_| running.send(get("/hello"))).collect();
        running.server.drain();
        for mut client in clients {
            assert_eq!(client.read_response().text(), "hello");
        }
    });
}
