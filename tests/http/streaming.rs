use std::io::Write;
use std::thread;
use std::time::Duration;

use testkit::End;

use crate::harness::{chunked, get, on_both_drivers, pattern, post};

#[test]
fn results_stream_out_while_the_body_streams_in() {
    on_both_drivers(|running| {
        let mut client = running.send(chunked("/stream/echo"));
        assert_eq!(client.read_head().status, 200);
        for n in 0..100 {
            client.write_chunk(format!("{n}\n"));
            assert_eq!(client.read_line(), Some(n.to_string()));
        }
        client.write("0;last\r\nChecksum: none\r\n\r\n");
        assert_eq!((client.read_body(), client.end()), (b"end\n".to_vec(), Some(End::Complete)));
        client.write(get("/hello"));
        assert_eq!(client.read_response().text(), "hello");
    });
}

#[test]
fn a_client_that_expects_continue_is_told_to() {
    on_both_drivers(|running| {
        for (target, answer) in [("/echo", "ab"), ("/stream/echo", "abend\n")] {
            let mut client = running.send(post(target, "Expect: 100-Continue\r\nContent-Length: 2"));
            assert_eq!(client.read_response().status, 100);
            client.write("ab");
            let response = client.read_response();
            assert_eq!((response.text().as_str(), response.header("connection")), (answer, None));
        }
    });
}

#[test]
fn dropped_reads_lose_nothing() {
    on_both_drivers(|running| {
        let body = pattern(1_000_000);
        let mut client = running.send(chunked("/impatient-echo"));
        for piece in body.chunks(5_000) {
            client.write_chunk(piece);
            thread::sleep(Duration::from_micros(700));
        }
        client.finish();
        assert!(client.read_response().body == body);
    });
}

#[test]
fn an_unfinished_stream_arrives_and_is_seen_to_be_cut() {
    on_both_drivers(|running| {
        let mut client = running.send(get("/stream/cut"));
        client.read_head();
        assert_eq!((client.read_body(), client.end()), (b"so far".to_vec(), Some(End::Cut)));
    });
}

#[test]
fn nothing_follows_a_dropped_write() {
    on_both_drivers(|running| {
        let mut client = running.send(get("/stream/dropped-write"));
        running.wait_for_note("doomed");
        client.read_head();
        assert!(client.read_body().iter().all(|&byte| byte == b'x'));
        assert_eq!(client.end(), Some(End::Cut));
    });
}

#[test]
fn an_upgraded_socket_starts_with_the_leftover_bytes_and_reads_while_it_writes() {
    on_both_drivers(|running| {
        let mut client = running.send(get("/upgrade") + "early");
        let head = client.read_head();
        assert_eq!(
            (head.status, head.header("connection"), head.header("upgrade")),
            (101, Some("Upgrade"), Some("echo"))
        );
        let more_than_the_kernel_holds = b"0123456".repeat(3_000_000);
        client.socket().write_all(&more_than_the_kernel_holds).unwrap();
        client.shut_down_writes();
        assert!(client.read_until_closed() == [b"early", &more_than_the_kernel_holds[..]].concat());
    });
}
