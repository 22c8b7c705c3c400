use testkit::End;

use crate::harness::{get, on_both_drivers};

#[test]
fn a_close_or_a_reset_is_noticed_on_a_silent_stream() {
    // The largest is past what a departure reads ahead.
    for (pipelined, resets) in [(0, false), (0, true), (1, false), (2_500, false)] {
        on_both_drivers(|running| {
            let mut client = running.send(get("/silent"));
            client.read_head();
            client.write(get("/hello").repeat(pipelined));
            assert!(!running.probe.has_noted("departed"));
            if resets {
                client.reset()
            } else {
                drop(client)
            }
            running.wait_for_note("departed");
            running.wait_for_connections(0);
        });
    }
}

#[test]
fn a_request_sent_during_a_stream_is_no_departure_and_is_served_after_it() {
    on_both_drivers(|running| {
        let mut client = running.send(get("/silent"));
        client.read_head();
        client.write(get("/hello"));
        // By the end of this the shard has seen those bytes.
        running.ask(get("/timer"));
        running.probe.gate.notify_one();
        assert_eq!((client.read_body(), client.end()), (b"released".to_vec(), Some(End::Complete)));
        assert_eq!(client.read_response().text(), "hello");
    });
}
