//! Brokers on which a queue of the witness's own collects every event.

use std::net::SocketAddr;

use anyhow::Result;
use async_trait::async_trait;
use fe2o3_amqp::connection::ConnectionHandle;
use fe2o3_amqp::link::receiver::CreditMode;
use fe2o3_amqp::sasl_profile::SaslProfile;
use fe2o3_amqp::session::SessionHandle;
use fe2o3_amqp::types::definitions::SenderSettleMode;
use fe2o3_amqp::types::messaging::{Data, Source, TerminusDurability, TerminusExpiryPolicy};
use fe2o3_amqp::types::primitives::Symbol;
use lapin::options::QueueDeclareOptions;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{Log, READ_WAIT, Witness};
use crate::campaign::event::{self, TOPICS};
use crate::campaign::history::Sighting;
use crate::campaign::stage::Stage;
use crate::campaign::target::{ACKING, PASSIVE, WITNESS};
use crate::check::lane;
use crate::native::{self, Reader};

pub struct RabbitMq {
    pub url: String,
}

pub struct Artemis {
    pub address: SocketAddr,
}

struct RabbitQueue {
    reader: Box<dyn Reader>,
    _client: Box<dyn native::Client>,
}

struct ArtemisQueue {
    receiver: fe2o3_amqp::Receiver,
    _session: SessionHandle<()>,
    _connection: ConnectionHandle<()>,
}

#[async_trait(?Send)]
impl Witness for RabbitMq {
    async fn open<'a>(&self, _: &'a Stage) -> Result<Box<dyn Log + 'a>> {
        let client = native::connect(&self.url.parse()?).await?;
        Ok(Box::new(RabbitQueue { reader: client.reader(&[WITNESS.to_owned()], None).await?, _client: client }))
    }

    async fn held(&self) -> Result<Vec<String>> {
        let connection = lapin::Connection::connect(&self.url, lapin::ConnectionProperties::default()).await?;
        let (channel, mut held) = (connection.create_channel().await?, Vec::new());
        for name in [PASSIVE, ACKING] {
            let passive = QueueDeclareOptions { passive: true, ..QueueDeclareOptions::default() };
            let count = channel.queue_declare(name.into(), passive, Default::default()).await?.consumer_count();
            held.extend((count > 0).then(|| format!("{count} consumers of the queue {name}")));
        }
        Ok(held)
    }
}

#[async_trait(?Send)]
impl Log for RabbitQueue {
    async fn next(&mut self) -> Result<Vec<Sighting>> {
        let mut all = Vec::new();
        let mut sink = |payload: &[u8], from| {
            let topic = TOPICS.into_iter().find(|topic| lane(topic.as_bytes(), 0) == from);
            all.push(event::stored(payload, None, topic.unwrap_or_default(), None));
        };
        self.reader.read(&mut sink).await?;
        Ok(all)
    }
}

impl Artemis {
    async fn attach(&self, credit: CreditMode) -> Result<ArtemisQueue> {
        let builder = fe2o3_amqp::Connection::builder().container_id(WITNESS).sasl_profile(SaslProfile::Anonymous);
        let mut connection = builder.open_with_stream(TcpStream::connect(self.address).await?).await?;
        let mut session = fe2o3_amqp::Session::begin(&mut connection).await?;
        let source = Source::builder().address(TOPICS[0]).durable(TerminusDurability::UnsettledState);
        let source = source.expiry_policy(TerminusExpiryPolicy::Never);
        let source = source.capabilities(vec![Symbol::from("topic")]).build();
        // The crate renews credit only as messages are accepted.
        let link = fe2o3_amqp::Receiver::builder().name(WITNESS).source(source).credit_mode(credit).auto_accept(true);
        let receiver = link.sender_settle_mode(SenderSettleMode::Settled).attach(&mut session).await?;
        Ok(ArtemisQueue { receiver, _session: session, _connection: connection })
    }
}

#[async_trait(?Send)]
impl Witness for Artemis {
    /// A durable subscription outlives a link that is detached and not closed.
    async fn prepare(&self) -> Result<()> {
        let mut queue = self.attach(CreditMode::Manual).await?;
        let _detached = queue.receiver.detach().await.map_err(|(_, error)| error)?;
        queue._session.end().await?;
        Ok(queue._connection.close().await?)
    }

    async fn open<'a>(&self, _: &'a Stage) -> Result<Box<dyn Log + 'a>> {
        Ok(Box::new(self.attach(CreditMode::Auto(1000)).await?))
    }
}

#[async_trait(?Send)]
impl Log for ArtemisQueue {
    async fn next(&mut self) -> Result<Vec<Sighting>> {
        let Ok(delivery) = timeout(READ_WAIT, self.receiver.recv::<Data>()).await else { return Ok(Vec::new()) };
        Ok(vec![event::stored(&delivery?.into_body().0, None, TOPICS[0], None)])
    }
}
