use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;

use testkit::eventually;

use crate::harness::{Running, get, on_both_drivers, post};

#[test]
fn an_endless_upload_starves_nobody() {
    on_both_drivers(|running| {
        let client = running.send(post("/sink", "Content-Length: 1000000000000000"));
        others_are_served_during(running, client.socket(), 10 << 20, |mut socket| {
            let block = vec![b'x'; 8 << 20];
            loop {
                socket.write_all(&block)?;
            }
        });
    });
}

#[test]
fn an_endless_download_starves_nobody() {
    on_both_drivers(|running| {
        let client = running.send(get("/stream/flood?1"));
        others_are_served_during(running, client.socket(), 10_000, |socket| {
            io::copy(&mut socket.take(u64::MAX), &mut io::sink())
        });
    });
}

/// New connections, timers and wakes from another thread must all get through once `hog` has moved `lead` bytes.
fn others_are_served_during(
    running: &Running,
    socket: &TcpStream,
    lead: usize,
    hog: fn(&TcpStream) -> io::Result<u64>,
) {
    let hogged = socket.try_clone().expect("a second handle");
    let hog = thread::spawn(move || hog(&hogged));
    eventually("the hog is under way", || running.probe.moved() > lead);

    assert_eq!(running.ask(get("/timer")).text(), "rang");
    let mut gated = running.send(get("/gated"));
    running.wait_for_note("at the gate");
    running.probe.gate.notify_one();
    assert_eq!(gated.read_response().status, 200);

    assert!(!hog.is_finished());
    socket.shutdown(Shutdown::Both).expect("the socket is open");
    hog.join().expect("the hog does not panic").ok();
}
