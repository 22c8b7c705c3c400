//! Streams without a group: trimming, replay, and entries of other producers.

use serde_json::json;
use testkit::{Transport, numbers, unique};

use crate::{error_after_unbroken_events, flood, gateway, publish, redis_cli, streams_url};

#[test]
#[ignore = "needs Redis"]
fn max_length_trims_and_what_is_trimmed_is_an_expired_position() {
    let (gateway, stream) = (gateway(&streams_url(), "max_length = 5"), unique("streams"));
    let read = || gateway.get("/events").option("stream", &stream);
    let first_id = publish(&gateway, &stream, 0..3)[0]["details"]["id"].as_str().unwrap().to_owned();
    let events = read().option("from", "earliest").option("positions", true).option("take", 3).send().lines();
    let [early, late] = [0, 2].map(|index| events[index]["position"].as_str().unwrap());
    publish(&gateway, &stream, 3..7);
    assert_eq!(redis_cli().run(&format!("XLEN {stream}")), 5);

    assert!(read().option("after", early).send().expect_error(410, "position_expired").contains(&stream));
    read().option("from_id", first_id).send().expect_error(410, "position_expired");
    assert_eq!(numbers(&read().option("after", late).option("take", 4).send().lines()), [3, 4, 5, 6]);
    for (option, value) in [("from", "earliest"), ("from_id", "0"), ("from_timestamp", "1")] {
        assert_eq!(numbers(&read().option(option, value).option("take", 1).send().lines()), [2], "{option}");
    }

    redis_cli().run(&format!("DEL {stream}"));
    read().option("after", late).send().expect_error(410, "position_expired");
}

#[test]
#[ignore = "needs Redis"]
fn a_reader_that_trimming_overtakes_is_told() {
    let (gateway, stream) = (gateway(&streams_url(), "max_length = 10\nshare_feeds = false"), unique("streams"));
    let mut stalled =
        gateway.get(&format!("/events?stream={stream}")).receive_buffer(64 << 10).subscribe(Transport::Ndjson);
    flood(&gateway, &stream);
    assert_eq!(error_after_unbroken_events(&mut stalled), "position_expired");
}

#[test]
#[ignore = "needs Redis"]
fn trimming_and_deleting_what_was_read_is_no_loss() {
    let (gateway, stream) = (gateway(&streams_url(), "max_length = 1"), unique("streams"));
    let mut subscriber = gateway.subscribe(Transport::Ndjson, &format!("/events?stream={stream}"));
    for number in 0..6 {
        publish(&gateway, &stream, number..number + 1);
        let event = subscriber.event();
        assert_eq!(event["data"]["n"], number);
        if number % 3 == 2 {
            redis_cli().run(&format!("XDEL {stream} {}", event["redisid"].as_str().unwrap()));
        }
    }
}

#[test]
#[ignore = "needs Redis"]
fn an_entry_without_data_is_an_object_of_its_fields() {
    let (gateway, stream) = (gateway(&streams_url(), ""), unique("streams"));
    let words: [&[u8]; 9] =
        [b"XADD", stream.as_bytes(), b"1700000000000-3", b"z", b"21.5", b"a\"", b"\xFF", b"ce_id", b"x"];
    redis_cli().run_words(words);
    let response = gateway.get(&format!("/events?stream={stream}&from_id=1700000000000&take=1")).send();
    assert!(response.text().contains(r#""data":{"z":"21.5","a\"":{"base64":"/w=="},"ce_id":"x"}"#), "{response:?}");
    let event = response.json();
    assert_eq!(event["id"], format!("{stream}-1700000000000-3"));
    assert_eq!(event["source"], format!("/redis-streams/{stream}"));
    assert!(event["time"].as_str().unwrap().starts_with("2023-11-14T22:13:20"), "{event}");
}

#[test]
#[ignore = "needs Redis"]
fn mistakes_are_named() {
    let (gateway, key) = (gateway(&streams_url(), ""), unique("streams"));
    for (option, value) in [("from_id", "12-x"), ("from_id", "$"), ("consumer", "alone")] {
        let response = gateway.get("/events").option("stream", &key).option(option, value).send();
        assert!(response.expect_error(400, "bad_request").contains(option));
    }
    redis_cli().run(&format!("SET {key} text"));
    let target = format!("/events?stream={key}");
    assert!(gateway.get(&target).send().expect_error(400, "bad_request").contains("WRONGTYPE"));
    assert!(gateway.post(&target).json(&json!({})).send().expect_error(400, "bad_request").contains("WRONGTYPE"));
}
