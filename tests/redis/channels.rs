//! Pub/sub: globs, receivers, and clients that Redis will not wait for.

use serde_json::json;
use testkit::{Relay, Transport, numbers, unique};

use crate::{error_after_unbroken_events, flood, gateway, pub_sub_url, publish, redis_cli};

#[test]
#[ignore = "needs Redis"]
fn overlapping_globs_bring_each_message_once_and_keep_true_repeats() {
    let (gateway, stem) = (gateway(&pub_sub_url(), ""), unique("channels"));
    let topics = format!("{stem}.a,{stem}.*,{stem}.[ab]");
    let mut subscriber = gateway.get("/events").option("topics", topics).subscribe(Transport::Ndjson);
    let channels = ["a", "a", "b", "b", "c"].map(|last| format!("{stem}.{last}"));
    for channel in &channels {
        redis_cli().run(&format!("PUBLISH {channel} same"));
    }
    redis_cli().run(&format!("PUBLISH {stem}.end last"));
    let events = subscriber.events(6);
    assert_eq!(Vec::from_iter(events[..5].iter().map(|event| event["redischannel"].clone())), channels);
    assert_eq!(events[5]["data"], "last");
}

#[test]
#[ignore = "needs Redis"]
fn a_true_repeat_comes_after_a_change_of_globs() {
    let (gateway, stem) = (gateway(&pub_sub_url(), ""), unique("channels"));
    let (wide, narrow) = (format!("{stem}.*"), format!("{stem}.a"));
    let mut subscriber = gateway.get("/events?control=true").option("topic", &wide).subscribe(Transport::WebSocket);
    redis_cli().run(&format!("PUBLISH {narrow} same"));
    assert_eq!(subscriber.event()["data"], "same");
    subscriber.command_ok(&json!({"subscribe": {"topics": [narrow]}}));
    subscriber.command_ok(&json!({"unsubscribe": {"topics": [wide]}}));
    for payload in ["same", "last"] {
        redis_cli().run(&format!("PUBLISH {narrow} {payload}"));
    }
    assert_eq!(subscriber.event()["data"], "same");
}

#[test]
#[ignore = "needs Redis"]
fn receivers_counts_a_shared_feed_once() {
    for (share_feeds, receivers) in [(true, 1), (false, 3)] {
        let (gateway, channel) = (gateway(&pub_sub_url(), &format!("share_feeds = {share_feeds}")), unique("channels"));
        let target = format!("/events?channel={channel}");
        assert_eq!(gateway.publish(&target, &json!({}))["details"]["receivers"], 0);
        let _subscribers = [(); 3].map(|()| gateway.subscribe(Transport::Ndjson, &target));
        assert_eq!(gateway.publish(&target, &json!({}))["details"]["receivers"], receivers);
    }
}

#[test]
#[ignore = "needs Redis"]
fn a_stalled_client_is_ended_and_never_thinned_out() {
    for share_feeds in [true, false] {
        let settings = format!("share_feeds = {share_feeds}\n[limits]\nconsumer_buffer_bytes = 2000000");
        let (gateway, channel) = (gateway(&pub_sub_url(), &settings), unique("channels"));
        let mut stalled =
            gateway.get(&format!("/events?channel={channel}")).receive_buffer(64 << 10).subscribe(Transport::Ndjson);
        flood(&gateway, &channel);
        assert_eq!(error_after_unbroken_events(&mut stalled), "slow_consumer");
    }
}

#[test]
#[ignore = "needs Redis"]
fn a_broken_link_ends_the_stream_since_it_has_a_gap() {
    let (relay, url) = Relay::for_url(&pub_sub_url());
    let (gateway, channel) = (gateway(&url, ""), unique("channels"));
    let mut subscriber = gateway.subscribe(Transport::Ndjson, &format!("/events?channel={channel}"));
    publish(&gateway, &channel, 0..1);
    assert_eq!(numbers(&subscriber.events(1)), [0]);
    relay.cut();
    assert_eq!(error_after_unbroken_events(&mut subscriber), "connection_unavailable");
}
