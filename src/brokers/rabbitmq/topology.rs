//! The exchanges, queues and bindings that a connection declares whenever it connects. All are durable.

use lapin::ExchangeKind;
use lapin::options::{ExchangeDeclareOptions, QueueBindOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use serde::Deserialize;

use super::names::{NAME_RULE, short};
use super::wire::{Pool, ask};
use crate::brokers::{BrokerError, Settings};

const QUEUE_TYPE: &str = "x-queue-type";
const DELIVERY_LIMIT: &str = "x-delivery-limit";

#[derive(Default)]
pub struct Topology {
    exchanges: Vec<Exchange>,
    queues: Vec<Queue>,
    bindings: Vec<Binding>,
}

struct Exchange {
    name: ShortString,
    /// Any text, since plugins add types.
    kind: ShortString,
    arguments: FieldTable,
}

struct Queue {
    name: ShortString,
    arguments: FieldTable,
}

struct Binding {
    exchange: ShortString,
    queue: ShortString,
    routing_key: ShortString,
    arguments: FieldTable,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum QueueType {
    Classic,
    Quorum,
    Stream,
}

impl Topology {
    pub fn read(table: &mut Settings) -> Self {
        let mut topology = Self::default();
        for (name, mut exchange) in table.named_tables("exchanges") {
            let kind = exchange.get("type").unwrap_or_else(|| "topic".to_owned());
            topology.exchanges.push(Exchange {
                name: checked(table, &["exchanges", &name], &name),
                kind: checked(&exchange, &["type"], &kind),
                arguments: arguments(&mut exchange),
            });
        }
        for (name, mut queue) in table.named_tables("queues") {
            let mut arguments = arguments(&mut queue);
            if let Some(kind) = queue.get("type") {
                let kind = match kind {
                    QueueType::Classic => "classic",
                    QueueType::Quorum => "quorum",
                    QueueType::Stream => "stream",
                };
                arguments.insert(QUEUE_TYPE.into(), AMQPValue::LongString(kind.into()));
            }
            topology.queues.push(Queue { name: checked(table, &["queues", &name], &name), arguments });
        }
        for mut binding in table.tables("bindings") {
            let [exchange, queue]: [String; 2] =
                ["exchange", "queue"].map(|key| binding.require(key).unwrap_or_default());
            let routing_key: String = binding.get("routing_key").unwrap_or_default();
            topology.bindings.push(Binding {
                exchange: checked(&binding, &["exchange"], &exchange),
                queue: checked(&binding, &["queue"], &queue),
                routing_key: checked(&binding, &["routing_key"], &routing_key),
                arguments: arguments(&mut binding),
            });
        }
        topology
    }

    pub async fn declare(&self, pool: &Pool) -> Result<(), BrokerError> {
        let channel = pool.channel("").await?;
        let failed = |what: String, error| BrokerError::Unavailable(format!("cannot declare {what}: {error}"));
        for Exchange { name, kind, arguments } in &self.exchanges {
            let options = ExchangeDeclareOptions { durable: true, ..Default::default() };
            let kind = ExchangeKind::Custom(kind.to_string());
            let declared = ask(channel.exchange_declare(name.clone(), kind, options, arguments.clone())).await;
            declared.map_err(|error| failed(format!("the exchange `{name}`"), error))?;
        }
        for queue @ Queue { name, arguments } in &self.queues {
            let options = QueueDeclareOptions { durable: true, ..Default::default() };
            if let Some(unlimited) = queue.without_delivery_limit().filter(|_| pool.version.limits_deliveries()) {
                // A queue that exists with RabbitMQ's own limit refuses this, which closes the channel.
                let trial = pool.channel(name.as_str()).await?;
                match ask(trial.queue_declare(name.clone(), options, unlimited)).await {
                    Ok(_) => continue,
                    Err(BrokerError::Refused(_)) => {}
                    Err(error) => return Err(failed(format!("the queue `{name}`"), error)),
                }
            }
            let declared = ask(channel.queue_declare(name.clone(), options, arguments.clone())).await;
            declared.map_err(|error| failed(format!("the queue `{name}`"), error))?;
        }
        for Binding { exchange, queue, routing_key, arguments } in &self.bindings {
            let (key, options) = (routing_key.clone(), QueueBindOptions::default());
            let bound = ask(channel.queue_bind(queue.clone(), exchange.clone(), key, options, arguments.clone())).await;
            bound.map_err(|error| failed(format!("the binding of `{queue}` to `{exchange}`"), error))?;
        }
        Ok(())
    }
}

impl Queue {
    /// The arguments for a quorum queue that would drop messages at a limit which nobody chose.
    fn without_delivery_limit(&self) -> Option<FieldTable> {
        let given = self.arguments.inner();
        let is_quorum = given.get(QUEUE_TYPE) == Some(&AMQPValue::LongString("quorum".into()));
        (is_quorum && !given.contains_key(DELIVERY_LIMIT) && !given.contains_key("x-dead-letter-exchange")).then(|| {
            let mut arguments = self.arguments.clone();
            arguments.insert(DELIVERY_LIMIT.into(), AMQPValue::LongLongInt(-1));
            arguments
        })
    }
}

fn checked(table: &Settings, keys: &[&str], text: &str) -> ShortString {
    short(text).unwrap_or_else(|| {
        table.fault_at(keys, NAME_RULE);
        ShortString::default()
    })
}

fn arguments(table: &mut Settings) -> FieldTable {
    let mut arguments = FieldTable::default();
    for (name, value) in table.get::<toml::Table>("arguments").unwrap_or_default() {
        let keys = ["arguments", name.as_str()];
        let value = match value {
            toml::Value::String(text) => AMQPValue::LongString(text.into()),
            toml::Value::Integer(integer) => AMQPValue::LongLongInt(integer),
            toml::Value::Boolean(flag) => AMQPValue::Boolean(flag),
            _ => {
                table.fault_at(&keys, "must be a string, an integer or a boolean");
                continue;
            }
        };
        arguments.insert(checked(table, &keys, &name), value);
    }
    arguments
}
