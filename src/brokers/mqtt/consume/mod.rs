//! A subscription as the engine holds it. Its [`Subscriber`] runs beside it, since a broker drops
//! what a client is slow to read.

mod filters;
mod receipts;
mod subscriber;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep};

use self::subscriber::Subscriber;
use super::config::Config;
use super::names;
use crate::brokers::{BrokerError, Consumer, Delivery, Fetched, Inbox, Interest, Position, Selection, Tag};

/// How long the broker keeps a session whose link broke, and so how long the gateway tries to get back.
const GRACE: Duration = Duration::from_secs(60);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(1);

pub struct MqttConsumer {
    inbox: Inbox,
    group: Option<String>,
    commands: mpsc::UnboundedSender<Command>,
    subscriber: JoinHandle<()>,
}

enum Command {
    AckThrough(Tag),
    Select(BTreeSet<String>, oneshot::Sender<Result<(), BrokerError>>),
}

impl MqttConsumer {
    pub async fn open(config: Arc<Config>, interest: Interest) -> Result<Self, BrokerError> {
        let filters = names::filters(&interest.selection, interest.group.as_deref())?;
        let (inbox, writer) = Inbox::new(interest.buffer_bytes);
        let mut subscriber = Subscriber::connect(config, &interest, writer).await?;
        if let Err(error) = subscriber.select(filters).await {
            subscriber.leave().await;
            return Err(error);
        }
        let (commands, queue) = mpsc::unbounded_channel();
        Ok(Self { inbox, group: interest.group, commands, subscriber: spawn_local(run(subscriber, queue)) })
    }
}

#[async_trait(?Send)]
impl Consumer for MqttConsumer {
    async fn fetch(&mut self, max: usize) -> Result<Fetched, BrokerError> {
        self.inbox.fetch(max).await
    }

    /// Clients cannot acknowledge on MQTT, so tags come in the order of delivery.
    async fn ack(&mut self, tags: &[Tag]) -> Result<(), BrokerError> {
        if let (Some(_), Some(last)) = (&self.group, tags.iter().max()) {
            let _ = self.commands.send(Command::AckThrough(*last));
        }
        Ok(())
    }

    /// MQTT cannot hand a message back.
    async fn nack(&mut self, _deliveries: Vec<Delivery>) -> Result<(), BrokerError> {
        Ok(())
    }

    async fn reselect(&mut self, selection: Selection) -> Result<Position, BrokerError> {
        let (reply, answer) = oneshot::channel();
        let _ = self.commands.send(Command::Select(names::filters(&selection, self.group.as_deref())?, reply));
        let unlinked = || BrokerError::Unavailable("the subscription has no link to the MQTT broker".to_owned());
        answer.await.map_err(|_| unlinked())?.map(|()| Position::new())
    }

    async fn close(self: Box<Self>) -> Result<(), BrokerError> {
        drop(self.commands);
        let _ = self.subscriber.await;
        Ok(())
    }
}

async fn run(mut subscriber: Subscriber, mut commands: mpsc::UnboundedReceiver<Command>) {
    while let Err(cause) = serve(&mut subscriber, &mut commands).await {
        tracing::debug!(%cause, "an MQTT subscription is reconnecting");
        // A command that is dropped here answers its caller with an error.
        let closed = async { while commands.recv().await.is_some() {} };
        let outcome = tokio::select! {
            outcome = reconnect(&mut subscriber) => outcome,
            () = closed => Err(cause),
        };
        if let Err(error) = outcome {
            subscriber.fail(error);
        }
    }
    subscriber.leave().await;
}

/// Ends well when the subscription is over, and with an error when its link is broken.
async fn serve(
    subscriber: &mut Subscriber,
    commands: &mut mpsc::UnboundedReceiver<Command>,
) -> Result<(), BrokerError> {
    while !subscriber.is_over() {
        tokio::select! {
            biased;
            command = commands.recv() => match command {
                None => break,
                Some(Command::AckThrough(tag)) => subscriber.ack_through(tag),
                Some(Command::Select(filters, reply)) => {
                    let selected = subscriber.select(filters).await;
                    // Which filters the broker has now is unknown, so the stream cannot go on.
                    if let Err(error @ BrokerError::Unavailable(_)) = &selected {
                        subscriber.fail(error.clone());
                    }
                    let _ = reply.send(selected);
                }
            },
            heard = subscriber.listen() => drop(heard?),
        }
    }
    Ok(())
}

async fn reconnect(subscriber: &mut Subscriber) -> Result<(), BrokerError> {
    let deadline = Instant::now() + GRACE;
    let mut retry = FIRST_RETRY;
    loop {
        // At random, so that all the subscribers of a restarted broker do not come back at once.
        sleep(retry.mul_f32(rand::random_range(0.5..1.0))).await;
        match subscriber.reconnect().await {
            Err(BrokerError::Unavailable(_)) if Instant::now() < deadline => retry = LAST_RETRY.min(retry * 2),
            outcome => return outcome,
        }
    }
}
