//! rumqttc, speaking MQTT 5 at QoS 1.

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use futures_util::FutureExt;
use rumqttc::NetworkOptions;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Filter, Packet, PubAckReason, PublishProperties};
use rumqttc::v5::{AsyncClient, Event, EventLoop, MqttOptions};
use tokio::sync::{mpsc, watch};
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::{Aim, Client, Endpoint, Producer, READ_WAIT, Reader, Receipt, Sink};
use crate::check::{PATIENCE, lane};
use crate::events::{Events, Mode};

pub struct Mqtt(pub Endpoint);

struct Sender {
    client: AsyncClient,
    topics: Vec<String>,
    sent: u64,
    /// How many the broker has taken, or why it takes no more.
    acknowledged: watch::Receiver<Result<u64, String>>,
}

struct Subscriber {
    /// The event loop has a task of its own, since it loses packets when a timeout drops it.
    events: mpsc::UnboundedReceiver<Result<Event>>,
    _client: AsyncClient,
}

impl Mqtt {
    async fn open(&self) -> Result<(AsyncClient, EventLoop)> {
        let Endpoint { host, port, login } = &self.0;
        let mut options = MqttOptions::new(format!("loadtest-{:08x}", rand::random::<u32>()), host, *port);
        let mut network = NetworkOptions::new();
        network.set_tcp_nodelay(true);
        options.set_network_options(network).set_connection_timeout(PATIENCE.as_secs());
        options.set_max_packet_size(Some(1 << 27)).set_receive_maximum(Some(u16::MAX));
        if let Some((user, password)) = login {
            options.set_credentials(user, password);
        }
        let (client, mut events) = AsyncClient::new(options, 1000);
        events.poll().await?;
        Ok((client, events))
    }
}

#[async_trait(?Send)]
impl Client for Mqtt {
    async fn producer(&self, topics: &[String], _: Aim) -> Result<Box<dyn Producer>> {
        let (client, events) = self.open().await?;
        let (count, acknowledged) = watch::channel(Ok(0));
        spawn_local(async move {
            tokio::select! {
                Err(error) = count_acknowledgements(events, &count) => drop(count.send(Err(error.to_string()))),
                () = count.closed() => {}
            }
        });
        Ok(Box::new(Sender { client, topics: topics.to_vec(), sent: 0, acknowledged }))
    }

    async fn reader(&self, topics: &[String], _: Option<u64>) -> Result<Box<dyn Reader>> {
        let (client, mut event_loop) = self.open().await?;
        client.subscribe_many(topics.iter().map(|topic| Filter::new(topic, QoS::AtLeastOnce))).await?;
        while !matches!(event_loop.poll().await?, Event::Incoming(Packet::SubAck(_))) {}
        let (sender, events) = mpsc::unbounded_channel();
        spawn_local(async move {
            loop {
                match event_loop.poll().await {
                    Ok(Event::Outgoing(_)) => {}
                    Ok(event) if !sender.is_closed() => drop(sender.send(Ok(event))),
                    last => return drop(sender.send(last.map_err(Into::into))),
                }
            }
        });
        Ok(Box::new(Subscriber { events, _client: client }))
    }
}

async fn count_acknowledgements(mut events: EventLoop, count: &watch::Sender<Result<u64, String>>) -> Result<()> {
    loop {
        if let Event::Incoming(Packet::PubAck(ack)) = events.poll().await? {
            let is_taken = matches!(ack.reason, PubAckReason::Success | PubAckReason::NoMatchingSubscribers);
            ensure!(is_taken, "the broker refused a message: {:?}", ack.reason);
            count.send_modify(|count| count.iter_mut().for_each(|count| *count += 1));
        }
    }
}

#[async_trait(?Send)]
impl Producer for Sender {
    async fn send(&mut self, topic: usize, events: &Events, mode: Mode) -> Result<Receipt> {
        for record in events.records(mode) {
            let properties = PublishProperties {
                user_properties: record.attributes_under("").map(|(name, value)| (name, value.to_owned())).collect(),
                content_type: Some(record.content_type.to_owned()),
                ..PublishProperties::default()
            };
            let (topic, payload) = (&self.topics[topic], record.payload.to_vec());
            self.client.publish_with_properties(topic, QoS::AtLeastOnce, false, payload, properties).await?;
            self.sent += 1;
        }
        let (mut acknowledged, sent) = (self.acknowledged.clone(), self.sent);
        let taken = async move {
            match &*acknowledged.wait_for(|count| !count.as_ref().is_ok_and(|&count| count < sent)).await? {
                Ok(_) => Ok(()),
                Err(reason) => bail!("{reason}"),
            }
        };
        Ok(taken.boxed_local())
    }
}

#[async_trait(?Send)]
impl Reader for Subscriber {
    async fn read(&mut self, sink: Sink<'_>) -> Result<()> {
        if let Ok(event) = timeout(READ_WAIT, self.events.recv()).await
            && let Event::Incoming(Packet::Publish(message)) = event.context("the MQTT connection has ended")??
        {
            sink(&message.payload, lane(&message.topic, 0));
        }
        Ok(())
    }
}
