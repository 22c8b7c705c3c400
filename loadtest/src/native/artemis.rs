//! fe2o3-amqp, with durable messages on anycast queues, which Artemis makes on first use and removes when empty.

use anyhow::{Result, ensure};
use async_trait::async_trait;
use fe2o3_amqp::connection::ConnectionHandle;
use fe2o3_amqp::link::receiver::CreditMode;
use fe2o3_amqp::sasl_profile::SaslProfile;
use fe2o3_amqp::session::SessionHandle;
use fe2o3_amqp::types::definitions::SenderSettleMode;
use fe2o3_amqp::types::messaging::{ApplicationProperties, Body, Data, Header, Message, Properties, Source, Target};
use fe2o3_amqp::types::primitives::{Binary, Symbol, Value};
use fe2o3_amqp::{Connection, Receiver, Sender, Session};
use futures_util::stream::{self, LocalBoxStream, SelectAll};
use futures_util::{FutureExt, StreamExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{Aim, Client, Endpoint, Producer, READ_WAIT, Reader, Receipt, Sink};
use crate::events::{Events, Mode};

pub struct Artemis(pub Endpoint);

/// Links of one kind, with what must outlive them.
struct Links<T> {
    links: T,
    session: SessionHandle<()>,
    _connection: ConnectionHandle<()>,
}

/// Each message's body, with the index of its queue.
type Bodies = SelectAll<LocalBoxStream<'static, Result<(Body<Value>, u64)>>>;

impl Artemis {
    async fn open<T: Default>(&self) -> Result<Links<T>> {
        let Endpoint { host, port, login } = &self.0;
        let socket = TcpStream::connect((host.as_str(), *port)).await?;
        socket.set_nodelay(true)?;
        let profile = login
            .clone()
            .map_or(SaslProfile::Anonymous, |(username, password)| SaslProfile::Plain { username, password });
        let builder = Connection::builder().container_id(format!("loadtest-{:08x}", rand::random::<u32>()));
        let mut connection = builder.sasl_profile(profile).open_with_stream(socket).await?;
        Ok(Links { links: T::default(), session: Session::begin(&mut connection).await?, _connection: connection })
    }
}

#[async_trait(?Send)]
impl Client for Artemis {
    async fn producer(&self, topics: &[String], _: Aim) -> Result<Box<dyn Producer>> {
        let mut senders = self.open::<Vec<Sender>>().await?;
        for queue in topics {
            let target = Target::builder().address(queue).capabilities(vec![Symbol::from("queue")]).build();
            senders.links.push(Sender::builder().name(queue).target(target).attach(&mut senders.session).await?);
        }
        Ok(Box::new(senders))
    }

    async fn reader(&self, topics: &[String], _: Option<u64>) -> Result<Box<dyn Reader>> {
        let mut receivers = self.open::<Bodies>().await?;
        for (lane, queue) in (0..).zip(topics) {
            let source = Source::builder().address(queue).capabilities(vec![Symbol::from("queue")]).build();
            let builder = Receiver::builder().name(queue).source(source).credit_mode(CreditMode::Auto(1000));
            // Credit is renewed only as messages are accepted, those that came settled too.
            let builder = builder.auto_accept(true);
            let receiver = builder.sender_settle_mode(SenderSettleMode::Settled).attach(&mut receivers.session).await?;
            let bodies = stream::try_unfold(receiver, move |mut receiver| async move {
                let body = receiver.recv::<Body<Value>>().await?.into_body();
                Ok(Some(((body, lane), receiver)))
            });
            receivers.links.push(bodies.boxed_local());
        }
        Ok(Box::new(receivers))
    }
}

#[async_trait(?Send)]
impl Producer for Links<Vec<Sender>> {
    async fn send(&mut self, topic: usize, events: &Events, mode: Mode) -> Result<Receipt> {
        let mut outcomes = Vec::new();
        for record in events.records(mode) {
            let attributes = record.attributes_under("cloudEvents_").map(|(name, value)| (name, value.into()));
            let message = Message::builder()
                .header(Header { durable: true, ..Header::default() })
                .properties(Properties::builder().content_type(Symbol::from(record.content_type)).build())
                .application_properties(ApplicationProperties(attributes.collect()))
                .data(Binary::from(record.payload))
                .build();
            outcomes.push(self.links[topic].send_batchable(message).await?);
        }
        let accepted = async {
            for outcome in outcomes {
                let outcome = outcome.await?;
                ensure!(outcome.is_accepted(), "Artemis did not accept a message: {outcome:?}");
            }
            Ok(())
        };
        Ok(accepted.boxed_local())
    }
}

#[async_trait(?Send)]
impl Reader for Links<Bodies> {
    async fn read(&mut self, sink: Sink<'_>) -> Result<()> {
        if let Ok(Some(message)) = timeout(READ_WAIT, self.links.next()).await
            && let (Body::Data(sections), lane) = message?
        {
            sections.iter().for_each(|Data(payload)| sink(payload, lane));
        }
        Ok(())
    }
}
