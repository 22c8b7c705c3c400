use std::io::{ErrorKind, Read, Write};
use std::thread;

use testkit::{PATIENCE, eventually_some};

use crate::harness::{BRIEF, Running, get, on_both_drivers, post};

/// Far more than the kernel buffers for one connection.
const PLENTY: usize = 64 << 20;

#[test]
fn a_handler_that_does_not_read_stops_its_client() {
    on_both_drivers(|running| {
        let body = vec![b'x'; PLENTY];
        let mut client = running.send(post("/gated", &format!("Content-Length: {PLENTY}")));
        client.socket().set_write_timeout(Some(BRIEF)).unwrap();
        let mut sent = 0;
        let stopped = loop {
            assert!(sent < PLENTY, "the server took the whole body");
            match client.socket().write(&body[sent..]) {
                Ok(count) => sent += count,
                Err(error) => break error,
            }
        };
        assert_eq!(stopped.kind(), ErrorKind::WouldBlock);

        running.probe.gate.notify_one();
        client.socket().set_write_timeout(Some(PATIENCE)).unwrap();
        client.write(&body[sent..]);
        assert_eq!(client.read_response().text(), PLENTY.to_string());
    });
}

#[test]
fn a_client_that_does_not_read_stops_its_handler() {
    on_both_drivers(|running| {
        let client = running.send(get("/stream/flood?1000"));
        client.socket().set_read_timeout(Some(PATIENCE)).unwrap();
        let stopped_at = wait_for_stall(running);
        assert!(stopped_at < 1 << 20, "{stopped_at} bytes were written, though little may stay unsent");

        client.socket().read_exact(&mut vec![0; stopped_at + (1 << 20)]).expect("writing goes on");
        client.reset();
        running.wait_for_note("write failed");
    });
}

#[test]
fn a_stalled_client_that_has_shut_its_sending_side_costs_no_cpu() {
    on_both_drivers(|running| {
        let mut client = running.send(get("/stream/flood?1000"));
        client.shut_down_writes();
        wait_for_stall(running);
        let load = Running::load(&mut running.send(""));
        assert!(load < 0.05, "the shard was busy for {load} of the time");
    });
}

fn wait_for_stall(running: &Running) -> usize {
    eventually_some("writing stops", || {
        let before = running.probe.moved();
        thread::sleep(BRIEF);
        (before > 0 && running.probe.moved() == before).then_some(before)
    })
}
