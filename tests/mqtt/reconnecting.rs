//! A subscription outlives its link to the broker.

use testkit::{Relay, Server, Transport, eventually, unique};

use crate::cli::Mosquitto;
use crate::{gateway, in_both_versions, mosquitto, numbers, publish, url};

#[test]
#[ignore = "needs Mosquitto"]
fn version_5_misses_nothing_over_a_cut_link_and_leaves_no_session() {
    let (relay, relayed) = Relay::for_url(&url());
    let (reading, writing, topic) = (gateway(&relayed, ""), gateway(&url(), ""), unique("reconnecting"));
    let mut subscribers = ["qos=1", "qos=2", "group=g"]
        .map(|options| reading.subscribe(Transport::Ndjson, &format!("/events?topic={topic}&{options}")));
    relay.cut();
    publish(&writing, &format!("{topic}&qos=2"), 0..50);
    relay.heal();
    for subscriber in &mut subscribers {
        assert_eq!(numbers(&subscriber.events(50)), Vec::from_iter(0..50));
    }
    drop(subscribers);
    eventually("the broker has no session of theirs", || !mosquitto().has_subscriber(&topic));
}

#[test]
#[ignore = "needs Mosquitto"]
fn what_the_broker_sends_again_at_qos_2_is_delivered_once() {
    let (relay, relayed) = Relay::for_url(&url());
    let (reading, writing, topic) = (gateway(&relayed, ""), gateway(&url(), ""), unique("reconnecting"));
    let mut subscriber = reading.subscribe(Transport::Ndjson, &format!("/events?topic={topic}&qos=2"));
    std::thread::scope(|scope| {
        scope.spawn(|| publish(&writing, &format!("{topic}&qos=2"), 0..2000));
        for round in 0..4 {
            assert_eq!(numbers(&subscriber.events(500)), Vec::from_iter(round * 500..(round + 1) * 500));
            relay.cut();
            relay.heal();
        }
    });
}

#[test]
#[ignore = "needs Mosquitto"]
fn both_versions_subscribe_again_on_a_broker_that_has_lost_its_sessions() {
    let mut server = Server::start("mqtt");
    let gateways = in_both_versions(&server.url()).map(|url| gateway(&url, ""));
    let topics = ["five", "three"];
    let mut subscribers =
        [0, 1].map(|index| gateways[index].subscribe(Transport::Ndjson, &format!("/events?topic={}", topics[index])));
    server.restart();
    let peer = Mosquitto { url: server.url(), version: "5" };
    for ((gateway, topic), subscriber) in gateways.iter().zip(topics).zip(&mut subscribers) {
        eventually("the gateway has subscribed again", || peer.has_subscriber(topic));
        assert_eq!(subscriber.event()["data"], "probe");
        gateway.wait_for_log("kept no session");
    }
}
