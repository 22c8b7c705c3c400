//! Groups: who holds a pending entry, and when another member gets it.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use serde_json::Value;
use testkit::redis::RedisCli;
use testkit::{Gateway, Server, Subscriber, Transport, eventually, numbers, unique};

use crate::{error_after_unbroken_events, gateway, in_both_modes, publish, redis_cli, streams_url};

/// Beyond the tests' patience, so that nothing is claimed for being idle.
const NEVER_IDLE: &str = "claim_min_idle_ms = 3600000";
const SOON_IDLE: &str = "claim_min_idle_ms = 2000";

fn join(gateway: &Gateway, stream: &str, options: &str) -> Subscriber {
    gateway.subscribe(Transport::WebSocket, &format!("/events?stream={stream}&group=g&from=earliest&{options}"))
}

fn redelivered(events: &[Value]) -> Vec<&str> {
    events.iter().map(|event| event["redisredelivered"].as_str().expect("the extension")).collect()
}

#[test]
#[ignore = "needs Redis"]
fn entries_that_a_slow_live_client_holds_are_not_delivered_twice() {
    let (gateway, stream) = (gateway(&streams_url(), SOON_IDLE), unique("groups"));
    publish(&gateway, &stream, 0..4);
    // Two are with the client, and two wait in the gateway.
    let mut slow = join(&gateway, &stream, "acks=client&max_in_flight=2&prefetch=4");
    let held = slow.events(2);
    join(&gateway, &stream, "").expect_silence(Duration::from_secs(4));
    slow.ack_all(&held);
    let rest = slow.events(2);
    assert_eq!((numbers(&rest), redelivered(&rest)), (vec![2, 3], vec!["false"; 2]));
    slow.expect_silence(Duration::from_millis(300));
}

#[test]
#[ignore = "needs Redis"]
fn what_a_crashed_member_held_is_claimed_and_then_the_member_is_removed() {
    let ([mut crashing, surviving], stream) = ([(); 2].map(|()| gateway(&streams_url(), SOON_IDLE)), unique("groups"));
    publish(&surviving, &stream, 0..3);
    let mut lost = join(&crashing, &stream, "acks=client");
    lost.events(3);
    crashing.kill();
    let events = join(&surviving, &stream, "take=3").rest();
    assert_eq!((numbers(&events), redelivered(&events)), (vec![0, 1, 2], vec!["true"; 3]));
    assert_eq!(redis_cli().members(&stream, "g"), []);
}

#[test]
#[ignore = "needs Redis"]
fn an_orderly_leave_frees_entries_at_once_and_counts_only_those_that_were_sent() {
    let (gateway, stream) = (gateway(&streams_url(), NEVER_IDLE), unique("groups"));
    publish(&gateway, &stream, 0..4);
    let mut leaving = join(&gateway, &stream, "acks=client&max_in_flight=2&prefetch=4");
    leaving.events(2);
    let mut staying = join(&gateway, &stream, "take=4");
    leaving.close();
    let events = staying.rest();
    assert_eq!((numbers(&events), redelivered(&events)), (vec![0, 1, 2, 3], vec!["true", "true", "false", "false"]));
    eventually("the group lists no member", || redis_cli().members(&stream, "g").is_empty());
}

#[test]
#[ignore = "needs Redis"]
fn a_nameless_member_is_not_removed_with_entries_pending() {
    let (gateway, stream) = (gateway(&streams_url(), NEVER_IDLE), unique("groups"));
    publish(&gateway, &stream, 0..4);
    // On a busy machine the entries can take longer than a short stay.
    let stay = |ms: u32| numbers(&join(&gateway, &stream, &format!("acks=next&prefetch=4&duration={ms}")).rest());
    assert_eq!([1000, 20_000].into_iter().map(stay).find(|read| !read.is_empty()), Some(vec![0]));
    assert!(matches!(redis_cli().members(&stream, "g")[..], [(_, 4)]));
    assert_eq!(numbers(&join(&gateway, &stream, "take=1").rest()), [0]);
    assert!(matches!(redis_cli().members(&stream, "g")[..], [(_, 3)]));
}

#[test]
#[ignore = "needs Redis"]
fn a_named_member_gets_its_own_pending_entries_first_and_stays_listed() {
    let (gateway, stream) = (gateway(&streams_url(), NEVER_IDLE), unique("groups"));
    publish(&gateway, &stream, 0..12);
    redis_cli().run(&format!("XGROUP CREATE {stream} g 0"));
    for (member, count) in [("other", 1), ("worker", 9)] {
        redis_cli().run(&format!("XREADGROUP GROUP g {member} COUNT {count} STREAMS {stream} >"));
    }
    let events = join(&gateway, &stream, "consumer=worker&take=11").rest();
    assert_eq!(numbers(&events), Vec::from_iter(1..12));
    assert_eq!(redelivered(&events[8..]), ["true", "false", "false"]);
    assert_eq!(redis_cli().members(&stream, "g"), [("other".to_owned(), 1), ("worker".to_owned(), 0)]);
}

#[test]
#[ignore = "needs Redis"]
fn a_group_that_trimming_has_overtaken_is_told_once() {
    let (gateway, stream) = (gateway(&streams_url(), "max_length = 3"), unique("groups"));
    let target = format!("/events?stream={stream}&group=g&from=earliest");
    let take = |count: u64| numbers(&gateway.get(&target).option("take", count).send().lines());
    publish(&gateway, &stream, 0..1);
    assert_eq!(take(1), [0]);
    // Only what the group has read is trimmed.
    publish(&gateway, &stream, 1..4);
    assert_eq!(take(1), [1]);

    publish(&gateway, &stream, 4..9);
    assert_eq!(error_after_unbroken_events(&mut gateway.subscribe(Transport::Ndjson, &target)), "position_expired");
    assert_eq!(take(3), [6, 7, 8]);
    publish(&gateway, &stream, 9..12);
    assert_eq!(take(3), [9, 10, 11]);
}

#[test]
#[ignore = "needs Redis"]
fn a_member_reads_new_entries_although_each_look_for_idle_ones_is_slow() {
    let (gateway, stream) = (gateway(&with_slow_claims(&streams_url()), NEVER_IDLE), unique("groups"));
    let mut member = join(&gateway, &stream, "");
    for number in 0..2 {
        publish(&gateway, &stream, number..number + 1);
        assert_eq!(numbers(&member.events(1)), [number]);
    }
}

/// The URL of a relay that holds up each claim for longer than the time between two. It lasts as long as the tests.
fn with_slow_claims(url: &str) -> String {
    let server = url.trim_start_matches("redis-streams://").to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
    let url = format!("redis-streams://{}", listener.local_addr().expect("a bound address"));
    let relay = move |mut client: TcpStream| {
        let mut server = TcpStream::connect(&server)?;
        let (mut answers, mut asker) = (server.try_clone()?, client.try_clone()?);
        thread::spawn(move || io::copy(&mut answers, &mut asker));
        thread::spawn(move || {
            let mut buffer = vec![0; 64 << 10];
            while let Ok(length @ 1..) = client.read(&mut buffer) {
                if String::from_utf8_lossy(&buffer[..length]).contains("'IDLE'") {
                    thread::sleep(Duration::from_millis(600));
                }
                server.write_all(&buffer[..length])?;
            }
            server.shutdown(Shutdown::Both)
        });
        io::Result::Ok(())
    };
    thread::spawn(move || listener.incoming().flatten().try_for_each(relay));
    url
}

#[test]
#[ignore = "needs Redis"]
fn a_member_that_leaves_while_writes_are_paused_does_not_crash_redis() {
    let server = Server::start("redis");
    let [_, streams] = in_both_modes(&server.url());
    let (cli, gateway) = (RedisCli { url: server.url() }, gateway(&streams, ""));
    let member = join(&gateway, "s", "acks=client");
    let scripts_held = || {
        let is_held = |client: &&str| client.contains("flags=b") && client.contains("cmd=eval");
        cli.text("CLIENT LIST").lines().filter(is_held).count()
    };
    cli.run("CLIENT PAUSE 600000 WRITE");
    eventually("its read is held", || scripts_held() > 0);
    drop(member);
    eventually("its read is to be ended", || {
        assert_eq!(cli.text("PING").trim(), "PONG");
        cli.text("CLIENT LIST").contains("multi=0")
    });
    cli.run("CLIENT UNPAUSE");
    eventually("its read is ended", || cli.text("INFO commandstats").contains("client|unblock"));
    publish(&gateway, "s", 0..1);
    assert_eq!(numbers(&join(&gateway, "s", "acks=client").events(1)), [0]);
}
