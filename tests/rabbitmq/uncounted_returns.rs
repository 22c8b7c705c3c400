//! From RabbitMQ 4.3 a `basic.nack` is no failed delivery. The test server is older, so a relay gives it that
//! version: this shows what the gateway sends and that RabbitMQ takes it, but not the counts.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::spawn;

use testkit::{Transport, eventually, expect_events, sorted};
use url::Url;

use crate::{Rig, connected, rabbit};

/// A `basic.nack` that requeues all that is open.
const NACK_ALL: &[u8] = &[0, 60, 0, 120, 0, 0, 0, 0, 0, 0, 0, 0, 3];
/// A `basic.reject` that requeues the third delivery.
const REJECT_THIRD: &[u8] = &[0, 60, 0, 90, 0, 0, 0, 0, 0, 0, 0, 3, 1];

#[test]
#[ignore = "needs RabbitMQ"]
fn a_client_that_leaves_fails_only_its_oldest_event() {
    let (url, sent) = relay_as_4_3(&rabbit().url);
    let rig = Rig { gateway: connected(&url, ""), rabbit: rabbit() };
    let queue = format!("queue={}", rig.queue("quorum"));
    rig.publish(&queue, 0..50);
    let mut worker = rig.gateway.subscribe(Transport::WebSocket, &format!("/events?{queue}&acks=client&prefetch=20"));
    let events = expect_events(&mut worker, 0..20);
    worker.ack_all(&events[..2]);
    worker.close();
    let at = |frame| find(&sent.lock().expect("the record"), frame);
    eventually("the rest is handed back", || at(NACK_ALL).is_some());
    assert!(at(REJECT_THIRD).expect("a reject") < at(NACK_ALL).expect("a nack"));
    assert_eq!(sorted(&rig.subscribe(&queue).events(48)), Vec::from_iter(2..50));
}

/// Gives the URL to use, and what is sent to it. It serves the two connections of one shard.
fn relay_as_4_3(url: &str) -> (String, Arc<Mutex<Vec<u8>>>) {
    let (mut url, listener) = (Url::parse(url).expect("a URL"), TcpListener::bind("127.0.0.1:0").expect("a port"));
    let server = url.socket_addrs(|| None).expect("an address")[0];
    url.set_port(Some(listener.local_addr().expect("an address").port())).expect("the URL takes a port");
    let sent = Arc::<Mutex<Vec<u8>>>::default();
    let record = Arc::clone(&sent);
    spawn(move || {
        for near in listener.incoming().take(2) {
            let (near, far) = (near.expect("a client"), TcpStream::connect(server).expect("RabbitMQ listens"));
            let [near_too, far_too] = [&near, &far].map(|socket| socket.try_clone().expect("a socket"));
            let record = Arc::clone(&record);
            spawn(move || carry(near, far, |bytes| record.lock().expect("the record").extend_from_slice(bytes)));
            spawn(move || carry(far_too, near_too, claim_4_3));
        }
    });
    (url.into(), sent)
}

fn claim_4_3(bytes: &mut [u8]) {
    const KEY: &[u8] = b"\x07versionS\0\0\0";
    if let Some(key) = find(bytes, KEY) {
        bytes[key + KEY.len() + 1..][..3].copy_from_slice(b"4.3");
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream, look: impl Fn(&mut [u8])) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        look(&mut buffer[..count]);
        if to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
    to.shutdown(Shutdown::Both).ok();
}

fn find(bytes: &[u8], part: &[u8]) -> Option<usize> {
    bytes.windows(part.len()).position(|window| window == part)
}
