use crate::harness::{chunked, get, on_both_drivers, post};

#[test]
fn a_small_unread_body_is_skipped_and_never_taken_for_a_request() {
    on_both_drivers(|running| {
        let body = get("/timer");
        let mut client = running.send(post("/missing", &format!("Content-Length: {}", body.len())));
        let response = client.read_response();
        assert_eq!((response.status, response.header("connection")), (404, None));
        client.write(body + &get("/hello"));
        assert_eq!(client.read_response().text(), "hello");
    });
}

#[test]
fn a_client_that_sends_all_of_a_large_body_first_still_reads_its_answer() {
    let body = vec![b'x'; 30_000_000];
    on_both_drivers(|running| {
        let counted = post("/missing", &format!("Content-Length: {}", body.len()));
        for head in [counted, chunked("/missing") + &format!("{:x}\r\n", body.len())] {
            let mut client = running.send(head);
            client.write(&body);
            let response = client.read_response();
            assert_eq!((response.status, response.header("connection")), (404, Some("close")));
        }
    });
}

#[test]
fn a_refused_client_is_not_told_to_continue() {
    on_both_drivers(|running| {
        let response = running.ask(post("/missing", "Expect: 100-continue\r\nContent-Length: 2"));
        assert_eq!((response.status, response.header("connection")), (404, Some("close")));
    });
}

#[test]
fn a_refused_client_that_never_closes_is_let_go() {
    on_both_drivers(|running| {
        let mut client = running.send(chunked("/missing"));
        assert_eq!(client.read_response().status, 404);
        running.wait_for_connections(0);
    });
}
