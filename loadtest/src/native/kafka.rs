//! rdkafka's base producer and consumer, polled by the thread that uses them: its cheapest form.

use std::hint::black_box;
use std::rc::Rc;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use futures_util::FutureExt;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};

use super::{Aim, Client, Producer, READ_WAIT, Reader, Receipt, Sink, decode};
use crate::check::{PATIENCE, lane};
use crate::events::{Events, Mode};

pub struct Kafka(ClientConfig);

struct Sender {
    producer: Rc<BaseProducer<Deliveries>>,
    topics: Vec<String>,
    sent: u64,
}

#[derive(Default)]
struct Deliveries {
    count: AtomicU64,
    failure: OnceLock<KafkaError>,
}

struct Fetcher {
    consumer: BaseConsumer,
    has_one_topic: bool,
}

/// The librdkafka settings that reach the cluster of `url`, and give a producer the gateway's guarantees.
pub fn properties(url: &str) -> Result<Vec<(&'static str, String)>> {
    let rest = url.trim_start_matches("kafka://");
    let (login, rest) = rest.rsplit_once('@').map_or((None, rest), |(login, rest)| (Some(login), rest));
    let (servers, mechanism) = rest.split_once("?mechanism=").unwrap_or((rest, "PLAIN"));
    let mut properties = vec![("bootstrap.servers", servers.trim_end_matches('/').to_owned())];
    if let Some(login) = login {
        let (user, password) = login.split_once(':').context("the broker's URL has a user but no password")?;
        properties.extend([
            ("security.protocol", "sasl_plaintext".to_owned()),
            ("sasl.mechanism", mechanism.to_ascii_uppercase()),
            ("sasl.username", decode(user)),
            ("sasl.password", decode(password)),
        ]);
    }
    properties.extend([("enable.idempotence", "true".to_owned()), ("acks", "all".to_owned())]);
    Ok(properties)
}

impl Kafka {
    pub fn new(url: &str) -> Result<Self> {
        Ok(Self(properties(url)?.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()))
    }

    fn admin(&self) -> Result<(AdminClient<DefaultClientContext>, AdminOptions)> {
        Ok((self.0.create()?, AdminOptions::new().request_timeout(Some(PATIENCE))))
    }
}

#[async_trait(?Send)]
impl Client for Kafka {
    async fn create(&self, topics: &[String], partitions: u16) -> Result<()> {
        let (admin, options) = self.admin()?;
        let brokers_default = || TopicReplication::Fixed(-1);
        let new: Vec<_> = topics.iter().map(|name| NewTopic::new(name, partitions.into(), brokers_default())).collect();
        for created in admin.create_topics(&new, &options).await? {
            created.or_else(|(topic, code)| bail!("cannot create {topic}: {code}"))?;
        }
        // A producer that comes before a partition's leader is ready must retry, which is not what is measured.
        let start = Instant::now();
        for topic in topics {
            for partition in 0..partitions {
                while let Err(error) = admin.inner().fetch_watermarks(topic, partition.into(), PATIENCE) {
                    ensure!(start.elapsed() < PATIENCE, "{topic} has no leader: {error}");
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
            }
        }
        Ok(())
    }

    async fn delete(&self, topics: &[String]) -> Result<()> {
        let (admin, options) = self.admin()?;
        for deleted in admin.delete_topics(&topics.iter().map(String::as_str).collect::<Vec<_>>(), &options).await? {
            deleted.or_else(|(topic, code)| bail!("cannot delete {topic}: {code}"))?;
        }
        Ok(())
    }

    async fn producer(&self, topics: &[String], aim: Aim) -> Result<Box<dyn Producer>> {
        let producer: BaseProducer<_> = (self.0.clone())
            .set("linger.ms", if aim == Aim::Latency { "0" } else { "5" })
            .set("message.timeout.ms", PATIENCE.as_millis().to_string())
            .create_with_context(Deliveries::default())?;
        for topic in topics {
            producer.client().fetch_metadata(Some(topic), PATIENCE)?;
        }
        Ok(Box::new(Sender { producer: Rc::new(producer), topics: topics.to_vec(), sent: 0 }))
    }

    async fn reader(&self, topics: &[String], since_ms: Option<u64>) -> Result<Box<dyn Reader>> {
        let consumer: BaseConsumer = (self.0.clone())
            .set("group.id", "loadtest")
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            // By default a reader whose queue was full rests for a second.
            .set("fetch.queue.backoff.ms", "10")
            .set("fetch.wait.max.ms", "100")
            .create()?;
        let mut starts = TopicPartitionList::new();
        let start = since_ms.map_or(Offset::Beginning, |time| Offset::Offset(time.cast_signed()));
        for topic in topics {
            let metadata = consumer.fetch_metadata(Some(topic), PATIENCE)?;
            for partition in metadata.topics().iter().flat_map(|topic| topic.partitions()) {
                starts.add_partition_offset(topic, partition.id(), start)?;
            }
        }
        if since_ms.is_some() {
            starts = consumer.offsets_for_times(starts, PATIENCE)?;
        }
        consumer.assign(&starts)?;
        Ok(Box::new(Fetcher { consumer, has_one_topic: topics.len() == 1 }))
    }
}

#[async_trait(?Send)]
impl Producer for Sender {
    async fn send(&mut self, topic: usize, events: &Events, mode: Mode) -> Result<Receipt> {
        for record in events.records(mode) {
            let headers = (record.attributes().chain([("content-type", record.content_type)]))
                .fold(OwnedHeaders::new(), |headers, (key, value)| headers.insert(Header { key, value: Some(value) }));
            let record = BaseRecord::<(), _>::to(&self.topics[topic]).payload(record.payload).headers(headers);
            self.producer.send(record).map_err(|(error, _)| error)?;
            self.sent += 1;
        }
        let (producer, sent) = (Rc::clone(&self.producer), self.sent);
        producer.poll(Duration::ZERO);
        let delivered = async move {
            let count = || producer.context().count.load(Ordering::Relaxed);
            while let before = count()
                && before < sent
            {
                // With a timeout, `poll` spins through its last millisecond.
                producer.poll(Duration::ZERO);
                if count() == before {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            }
            producer.context().failure.get().map_or(Ok(()), |error| Err(error.clone().into()))
        };
        Ok(delivered.boxed_local())
    }
}

impl ClientContext for Deliveries {}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, outcome: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = outcome {
            self.failure.get_or_init(|| error.clone());
        }
        self.count.fetch_add(1, Ordering::Relaxed);
    }
}

#[async_trait(?Send)]
impl Reader for Fetcher {
    async fn read(&mut self, sink: Sink<'_>) -> Result<()> {
        let mut wait = READ_WAIT;
        for _ in 0..1000 {
            let Some(message) = self.consumer.poll(wait).transpose()? else { break };
            for header in message.headers().into_iter().flat_map(Headers::iter) {
                black_box(header);
            }
            let topic = if self.has_one_topic { "" } else { message.topic() };
            sink(message.payload().unwrap_or_default(), lane(topic.as_bytes(), message.partition()));
            wait = Duration::ZERO;
        }
        Ok(())
    }
}
