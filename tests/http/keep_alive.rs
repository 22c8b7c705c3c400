use testkit::End;

use crate::harness::{chunked, get, on_both_drivers, pattern, post};

#[test]
fn one_connection_serves_request_after_request() {
    on_both_drivers(|running| {
        let mut client = running.send("");
        for length in [0, 1, 300, 65_536, 3_000_000].into_iter().chain(0..200) {
            let body = pattern(length);
            client.write([post("/echo", &format!("Content-Length: {length}")).as_bytes(), &body].concat());
            assert!(client.read_response().body == body, "{length} bytes");
        }
    });
}

#[test]
fn pipelined_requests_are_answered_in_order() {
    on_both_drivers(|running| {
        let round = |n| get("/timer") + &chunked("/echo") + &format!("3\r\n{n:03}\r\n0\r\n\r\n") + &get("/hello");
        let mut client = running.send((0..50).map(round).collect::<String>());
        client.shut_down_writes();
        for n in 0..50 {
            for expected in ["rang", &format!("{n:03}"), "hello"] {
                assert_eq!(client.read_response().text(), expected);
            }
        }
        assert_eq!(client.read_until_closed(), b"");
    });
}

#[test]
fn blank_lines_between_requests_are_skipped() {
    on_both_drivers(|running| {
        let mut client =
            running.send(format!("\r\n\r\n\n{}ab\r\n{}", post("/echo", "Content-Length: 2"), get("/hello")));
        assert_eq!(client.read_response().text(), "ab");
        assert_eq!(client.read_response().text(), "hello");
    });
}

#[test]
fn connection_close_is_honoured() {
    on_both_drivers(|running| {
        let mut client = running.send(post("/hello", "Connection: TE, Close") + &get("/hello"));
        assert_eq!(client.read_response().header("connection"), Some("close"));
        assert_eq!(client.read_until_closed(), b"");
    });
}

#[test]
fn http_10_stays_open_only_when_it_asks_and_gets_no_chunks() {
    on_both_drivers(|running| {
        assert_eq!(running.ask("GET /hello HTTP/1.0\r\n\r\n").header("connection"), Some("close"));

        let mut client = running.send("GET /hello HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n");
        assert_eq!(client.read_response().header("connection"), Some("keep-alive"));
        client.write("POST /stream/echo HTTP/1.0\r\nConnection: keep-alive\r\nContent-Length: 3\r\n\r\nab\n");
        let response = client.read_response();
        assert_eq!((response.header("transfer-encoding"), response.header("connection")), (None, Some("close")));
        assert_eq!((response.text().as_str(), client.end()), ("ab\nend\n", Some(End::Complete)));
    });
}

#[test]
fn head_and_no_content_have_no_body() {
    on_both_drivers(|running| {
        let heads = "HEAD /hello HTTP/1.1\r\n\r\nHEAD /stream/flood?9 HTTP/1.1\r\n\r\n";
        let mut client = running.send(format!("{heads}{}{}", get("/no-content"), get("/hello")));
        assert_eq!(client.read_head().header("content-length"), Some("5"));
        assert_eq!(client.read_head().header("transfer-encoding"), Some("chunked"));
        let no_content = client.read_head();
        assert_eq!((no_content.status, no_content.headers.len()), (204, 1));
        assert_eq!(client.read_response().text(), "hello");
        assert_eq!(running.probe.moved(), 0, "data that nobody gets must not count as written");
    });
}

#[test]
fn a_response_has_the_date_and_the_handlers_headers_but_not_its_framing() {
    on_both_drivers(|running| {
        let response = running.ask(get("/headers"));
        assert_eq!((response.header("x-note"), response.header("content-length")), (Some("kept"), Some("5")));
        let date = httpdate::parse_http_date(response.header("date").unwrap()).unwrap();
        assert!(date.elapsed().unwrap() < testkit::PATIENCE);
    });
}
