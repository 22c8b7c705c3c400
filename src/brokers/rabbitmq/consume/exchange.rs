//! Every message of an exchange, through a private queue.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use lapin::options::{ExchangeDeclareOptions, QueueBindOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{Channel, ExchangeKind};
use tokio::sync::oneshot;
use tokio::task::coop::consume_budget;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::sleep;

use super::super::binding;
use super::super::wire::{Pool, ask};
use super::tap::{Flow, Tap};
use crate::brokers::{
    BrokerError, Consumer, Delivery, Fetched, Inbox, InboxWriter, InvalidOption, Position, Selection, Tag,
};

/// Deleting an exchange unbinds its queues without a word, so it is looked for this often.
const EXCHANGE_CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// RabbitMQ deletes the queue with its consumer. This removes one that never got a consumer.
const UNUSED_QUEUE_LIFETIME_MS: i32 = 60_000;

/// The queue is emptied as it fills, into a bounded inbox: left on RabbitMQ, a stalled client's messages would
/// grow without bound or be dropped in silence. The queue dies with the client, so acknowledgements stay here.
pub struct ExchangeConsumer {
    inbox: Inbox,
    again: VecDeque<Delivery>,
    stop: oneshot::Sender<()>,
    drain: JoinHandle<()>,
}

impl ExchangeConsumer {
    pub async fn open(
        pool: &Pool,
        exchange: ShortString,
        routing_key: Option<ShortString>,
        buffer_bytes: usize,
    ) -> Result<Self, BrokerError> {
        let channel = Rc::new(pool.channel(exchange.as_str()).await?);
        let options = QueueDeclareOptions { exclusive: true, auto_delete: true, ..Default::default() };
        let mut arguments = FieldTable::default();
        arguments.insert("x-expires".into(), AMQPValue::LongInt(UNUSED_QUEUE_LIFETIME_MS));
        // A virtual host may make another type the default, and only this one can be exclusive.
        arguments.insert("x-queue-type".into(), AMQPValue::LongString("classic".into()));
        let queue = ask(channel.queue_declare("".into(), options, arguments)).await?.name().clone();
        // Before the binding, so that the queue goes with the channel if that is refused.
        let tap = Tap::open(Rc::clone(&channel), queue.as_str(), Flow::Free).await?;
        // Everything on a topic exchange, and on a direct one what was published without a key.
        for key in routing_key.map_or_else(|| vec!["#".into(), "".into()], |key| vec![key]) {
            let options = QueueBindOptions::default();
            ask(channel.queue_bind(queue.clone(), exchange.clone(), key, options, FieldTable::default())).await?;
        }

        let (inbox, mut writer) = Inbox::new(buffer_bytes);
        let (stop, stopped) = oneshot::channel();
        let drain = spawn_local(async move {
            let mut tap = tap;
            let ending = tokio::select! {
                _ = stopped => None,
                error = drain(&mut tap, exchange.as_str(), &mut writer) => Some(error),
                error = watch(&channel, &exchange) => Some(error),
            };
            ending.into_iter().for_each(|error| writer.end(error));
            // If this fails the channel is gone already, and the queue with it.
            let _ = channel.close().await;
        });
        Ok(Self { inbox, again: VecDeque::new(), stop, drain })
    }
}

#[async_trait(?Send)]
impl Consumer for ExchangeConsumer {
    async fn fetch(&mut self, max: usize) -> Result<Fetched, BrokerError> {
        match self.again.pop_front() {
            Some(delivery) => Ok(vec![delivery].into()),
            None => self.inbox.fetch(max).await,
        }
    }

    async fn ack(&mut self, _tags: &[Tag]) -> Result<(), BrokerError> {
        Ok(())
    }

    async fn nack(&mut self, deliveries: Vec<Delivery>) -> Result<(), BrokerError> {
        self.again.extend(deliveries);
        Ok(())
    }

    async fn reselect(&mut self, _selection: Selection) -> Result<Position, BrokerError> {
        Err(InvalidOption::new("topics", "are queues on rabbitmq, and this subscription reads an `exchange`").into())
    }

    async fn close(self: Box<Self>) -> Result<(), BrokerError> {
        drop(self.stop);
        let _ = self.drain.await;
        Ok(())
    }
}

async fn drain(tap: &mut Tap, exchange: &str, writer: &mut InboxWriter) -> BrokerError {
    loop {
        let delivery = match poll_fn(|context| tap.poll(context)).await {
            Ok(delivery) => delivery,
            Err(error) => return error,
        };
        let tag = Tag(delivery.delivery_tag);
        if !writer.push(Delivery { message: binding::read(exchange, delivery, None), tag, mark: None }) {
            return BrokerError::SlowConsumer;
        }
        consume_budget().await;
    }
}

async fn watch(channel: &Channel, exchange: &ShortString) -> BrokerError {
    loop {
        sleep(EXCHANGE_CHECK_INTERVAL).await;
        let options = ExchangeDeclareOptions { passive: true, ..Default::default() };
        let found = channel.exchange_declare(exchange.clone(), ExchangeKind::default(), options, FieldTable::default());
        if let Err(error) = ask(found).await {
            return error;
        }
    }
}
