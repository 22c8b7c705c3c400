use testkit::End;

use crate::harness::{get, on_both_drivers};

#[test]
fn a_handler_that_panics_or_gives_no_answer_ends_only_its_connection() {
    on_both_drivers(|running| {
        let mut bystander = running.send("");
        for target in ["/panic", "/mute"] {
            let mut client = running.send(get(target));
            client.read_response().expect_error(500, "internal_error");
            assert_eq!(client.read_until_closed(), b"");
            bystander.write(get("/hello"));
            assert_eq!(bystander.read_response().text(), "hello");
        }
        running.wait_for_connections(1);
    });
}

#[test]
fn a_panic_in_a_stream_cuts_it_short() {
    on_both_drivers(|running| {
        let mut client = running.send(get("/stream/panic"));
        client.read_head();
        assert_eq!((client.read_body(), client.end()), (b"so far".to_vec(), Some(End::Cut)));
        assert_eq!(running.ask(get("/hello")).text(), "hello");
    });
}
