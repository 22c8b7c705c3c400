//! Workers copy one topic to another in transactions, while they and their gateways are killed.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::json;
use testkit::{Gateway, Polled, Subscriber, eventually};

use crate::rig::{CLUSTER, Topic, gateway, gateway_with, kafka_tool};

/// So that the group and the readers do not wait long for the dead.
const SHORT_TIMEOUTS: &str = "session.timeout.ms = 6000\ntransaction.timeout.ms = 2000";
const FAULTS_EACH: usize = 6;
const EVENTS_PER_FAULT: u64 = 40;
const LAST: u64 = 999_999;

/// Set `TEST_SEED` to try other moments.
#[test]
#[ignore = "needs Kafka"]
fn each_output_is_there_exactly_once() {
    let seed: u64 = std::env::var("TEST_SEED").map_or(1, |seed| seed.parse().expect("a number"));
    let (feeder, input, output) = (gateway(), Topic::new(4), Topic::new(1));
    let options = format!("acks=client&from=earliest&max_in_flight=8&publish_topic={}", output.name);
    let done = AtomicBool::new(false);
    let mut total = 0;
    thread::scope(|scope| {
        let (hungry, hunger) = std::sync::mpsc::channel();
        for number in 0..2 {
            let (hungry, input, options, done) = (hungry.clone(), &input, &options, &done);
            scope.spawn(move || {
                let mut worker = Worker {
                    gateway: gateway_with(SHORT_TIMEOUTS),
                    input,
                    options,
                    random: StdRng::seed_from_u64(seed * 2 + number),
                };
                for fault in 0..FAULTS_EACH {
                    worker.live_and_die(fault % 2 == 1, &|| hungry.send(()).expect("the feeder listens"));
                }
                drop(hungry);
                worker.finish(done);
            });
        }
        drop(hungry);
        for () in hunger {
            input.fill(&feeder, "", total..total + EVENTS_PER_FAULT);
            total += EVENTS_PER_FAULT;
        }
        let drained = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            eventually("the input is consumed", || {
                input.committed().into_iter().sum::<Option<i64>>() == Some(total as i64)
            });
        }));
        done.store(true, Relaxed);
        drained.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    });

    output.fill(&feeder, "", LAST..LAST + 1);
    let mut copies = read_committed(&output, total + 1);
    copies.sort_unstable();
    assert_eq!(copies, Vec::from_iter((0..total).chain([LAST])), "seed {seed}");
}

struct Worker<'a> {
    gateway: Gateway,
    input: &'a Topic,
    options: &'a str,
    random: StdRng,
}

impl Worker<'_> {
    /// Commits a few transactions, and dies somewhere in the next: most often while its commit is under way.
    fn live_and_die(&mut self, with_gateway: bool, ask_for_events: &dyn Fn()) {
        let mut commits = self.random.random_range(0..6);
        let mut socket = self.input.join(&self.gateway, self.options);
        ask_for_events();
        loop {
            match stage(&mut socket, self.random.random_range(1..=4)) {
                Some(0) => ask_for_events(),
                Some(_) if commits == 0 => break,
                Some(_) => commits -= 1,
                None => {
                    socket = self.input.join(&self.gateway, self.options);
                    continue;
                }
            }
            socket = self.commit_or_rejoin(socket);
        }
        if self.random.random_ratio(4, 5) {
            socket.send_text(r#"{"commit":true}"#);
            thread::sleep(Duration::from_micros(1 << self.random.random_range(8..17)));
        }
        if with_gateway {
            self.gateway.restart();
            self.gateway.wait_ready();
        }
        socket.reset();
    }

    fn finish(&mut self, done: &AtomicBool) {
        let mut socket = self.input.join(&self.gateway, self.options);
        while !done.load(Relaxed) {
            socket = match stage(&mut socket, 8) {
                Some(_) => self.commit_or_rejoin(socket),
                None => self.input.join(&self.gateway, self.options),
            };
        }
    }

    fn commit_or_rejoin(&self, mut socket: Subscriber) -> Subscriber {
        if socket.command(&json!({"commit": true}))["ok"] == true {
            return socket;
        }
        drop(socket);
        self.input.join(&self.gateway, self.options)
    }
}

/// Begins a transaction and copies up to so many events in it. `None` if the stream has ended.
fn stage(socket: &mut Subscriber, most: usize) -> Option<usize> {
    socket.command_ok(&json!({"begin": true}));
    for count in 0..most {
        match socket.poll_message(Duration::from_millis(if count == 0 { 1000 } else { 20 })) {
            Polled::Ready(frame) => {
                let event = frame.json();
                socket.send_text(&event.get("data")?.to_string());
                socket.ack(&event);
            }
            Polled::Silent => return Some(count),
            Polled::Ended(_) => return None,
        }
    }
    Some(most)
}

/// The first numbers of a topic, by Kafka's own consumer.
fn read_committed(topic: &Topic, count: u64) -> Vec<u64> {
    let arguments = format!(
        "--topic {} --partition 0 --offset earliest --isolation-level read_committed --timeout-ms 30000 --max-messages {count}",
        topic.name
    );
    let output = kafka_tool(&CLUSTER.url, "consumer.ConsoleConsumer", &Vec::from_iter(arguments.split(' ')));
    output.lines().filter_map(|line| line.parse().ok()).collect()
}
