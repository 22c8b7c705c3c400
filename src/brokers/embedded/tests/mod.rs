//! Tests that need a hand on the clock or the disk. The rest drive the binary, in `tests/embedded`.

mod expiry;
mod faulty_disk;
mod model;
mod positions;
mod syncs;

use std::sync::Arc;
use std::time::Duration;

use super::client::EmbeddedClient;
use super::config::Config;
use super::keeper::Running;
use super::store::Disk;
use crate::brokers::{
    Batch, BrokerError, Consumer, Context, Delivery, Destination, Interest, Options, Selection, Settings, Start,
};
use crate::event::Message;

fn config(toml: &str) -> Config {
    let context = Context { name: "main".into(), url: "embedded://".into(), data_dir: None, max_event_bytes: 1 << 20 };
    let (config, faults) = Settings::read(toml.parse().unwrap(), |settings| Config::read(&context, settings));
    assert_eq!(faults, []);
    config
}

fn client(toml: &str, disk: Option<Disk>) -> EmbeddedClient {
    EmbeddedClient::new(Arc::new(Running::start(&config(toml), disk).unwrap()))
}

fn batch(topic: &str, payloads: &[&str]) -> Batch {
    let destination = Arc::new(Destination { topic: Some(topic.to_owned()), ..Destination::default() });
    let messages = payloads.iter().map(|&payload| Message::from_payload(payload.to_owned().into())).collect();
    Batch { destination, messages }
}

fn selection(topics: &[&str]) -> Selection {
    Selection { topics: topics.iter().map(|&topic| topic.to_owned()).collect(), ..Selection::default() }
}

fn direct(topics: &[&str], start: Start) -> Interest {
    Interest {
        selection: selection(topics),
        group: None,
        start,
        partition: None,
        offset_to: None,
        at_least_once: false,
        prefetch: None,
        limit: None,
        max_open: 100,
        at_once: None,
        buffer_bytes: 1 << 20,
        options: Options::default(),
        caller: Default::default(),
    }
}

fn group(name: &str, topic: &str) -> Interest {
    Interest { group: Some(name.to_owned()), ..direct(&[topic], Start::Latest) }
}

async fn fetch(consumer: &mut dyn Consumer, count: usize) -> Result<Vec<Delivery>, BrokerError> {
    let mut deliveries = Vec::new();
    while deliveries.len() < count {
        let fetched = tokio::time::timeout(testkit::PATIENCE, consumer.fetch(count - deliveries.len())).await;
        deliveries.extend(fetched.expect("a delivery comes")?.deliveries);
    }
    Ok(deliveries)
}

fn payloads(deliveries: &[Delivery]) -> Vec<&str> {
    deliveries.iter().map(|delivery| str::from_utf8(delivery.message.payload().unwrap()).unwrap()).collect()
}

async fn stays_pending<T>(future: impl Future<Output = T>) -> bool {
    tokio::time::timeout(Duration::from_millis(150), future).await.is_err()
}
