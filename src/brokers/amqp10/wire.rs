//! One AMQP connection, and the socket under it.

use std::cell::Cell;
use std::convert::Infallible;
use std::fmt::Display;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use fe2o3_amqp::connection::{ConnectionHandle, OpenError};
use fe2o3_amqp::link::{ReceiverAttachError, SenderAttachError};
use fe2o3_amqp::session::SessionHandle;
use fe2o3_amqp::types::definitions;
use fe2o3_amqp::{Connection, Session};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::sync::{Mutex, watch};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use uuid::Uuid;

use super::config::Config;
use crate::brokers::{BrokerError, Socket};

/// The broker is asked for a sign of life at least twice in this time.
const LONGEST_SILENCE: Duration = Duration::from_secs(12);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
const PIPE_BYTES: usize = 64 << 10;

/// Dropping it cuts the socket at once, so that nothing dropped with it reaches the broker.
///
/// fe2o3-amqp talks to a pipe, which a task pumps to the socket. On the socket itself it would make
/// a system call for each frame, and would wait for ever in a write to a broker that has vanished.
pub struct Wire {
    pump: Pump,
    connection: Mutex<ConnectionHandle<()>>,
    broker: &'static str,
}

struct Pump {
    task: JoinHandle<()>,
    /// Why the socket is gone.
    ending: watch::Receiver<Option<String>>,
    stop_after_write: Rc<Cell<bool>>,
}

/// An error in which the broker may have given its reason.
pub trait Refusal: Display {
    fn reason(&self) -> Option<&definitions::Error>;
}

impl Wire {
    pub async fn open(config: &Config) -> Result<Self, BrokerError> {
        let broker = config.dialect.name();
        let failed = |cause: &dyn Display| BrokerError::Unavailable(format!("cannot connect to {broker}: {cause}"));
        let open = async {
            let (near, far) = tokio::io::duplex(PIPE_BYTES);
            let pump = Pump::start(config.endpoint.dial().await?, far);
            let builder = Connection::builder()
                .container_id(format!("sluicegate-{}", Uuid::new_v4()))
                .hostname(config.host.as_str())
                .domain(config.host.as_str())
                .channel_max(u16::MAX)
                .idle_time_out(LONGEST_SILENCE.as_millis() as u32)
                .sasl_profile(config.login.clone());
            let connection = match &config.tls {
                None => builder.open_with_stream(near).await,
                Some(tls) => {
                    let builder = builder.rustls_connector(TlsConnector::from(tls.client_config()?));
                    builder.scheme("amqps").alt_tls_establishment(true).open_with_stream(near).await
                }
            };
            let connection = connection.map_err(|error| match error {
                OpenError::SaslError { .. } => failed(&"it refused the credentials"),
                OpenError::RemoteClosedWithError(reason) => failed(&describe(&reason)),
                other => failed(&format!("{other}; check the port, TLS and `sasl_mechanism`")),
            })?;
            Ok(Self { pump, connection: Mutex::new(connection), broker })
        };
        timeout(ANSWER_TIMEOUT, open).await.unwrap_or_else(|_| Err(failed(&"it did not answer in time")))
    }

    /// Every link needs a session of its own: an attach that follows a refused one on the same
    /// session can end the whole connection.
    pub async fn begin(&self) -> Result<SessionHandle<()>, BrokerError> {
        let session = self.ask(async { Session::begin(&mut *self.connection.lock().await).await }).await?;
        session.map_err(|error| self.broken(error))
    }

    /// Awaits the attaching of a link. `purpose` completes "the broker refused to".
    pub async fn attach<L, E: Refusal>(
        &self,
        purpose: impl Display,
        attach: impl Future<Output = Result<L, E>>,
    ) -> Result<L, BrokerError> {
        Box::pin(self.ask(attach)).await?.map_err(|error| match error.reason() {
            Some(reason) => BrokerError::Refused(format!("{} refused to {purpose}: {}", self.broker, describe(reason))),
            None => self.broken(error),
        })
    }

    /// Awaits what needs an answer from the broker, while it is there and for a bounded time.
    pub async fn ask<T>(&self, question: impl Future<Output = T>) -> Result<T, BrokerError> {
        tokio::select! {
            biased;
            answer = timeout(ANSWER_TIMEOUT, question) => answer.map_err(|_| self.broken("it did not answer in time")),
            error = self.lost() => Err(error),
        }
    }

    pub async fn lost(&self) -> BrokerError {
        let mut ending = self.pump.ending.clone();
        let cause = ending.wait_for(Option::is_some).await.ok().and_then(|cause| cause.clone());
        self.broken(cause.as_deref().unwrap_or("it was given up"))
    }

    pub fn broken(&self, cause: impl Display) -> BrokerError {
        BrokerError::Unavailable(format!("the link to {} failed: {cause}", self.broker))
    }

    /// Gives the connection up without a word.
    pub fn cut(&self) {
        self.pump.task.abort();
    }

    /// Returns once the broker has dealt with all that was sent before.
    pub async fn close(&self) -> Result<(), BrokerError> {
        let _round_trip = self.begin().await?;
        // fe2o3-amqp spins until its goodbye is answered, so the socket is closed right behind it.
        self.pump.stop_after_write.set(true);
        let _ = self.connection.lock().await.try_close();
        let _ = self.ask(std::future::pending::<()>()).await;
        Ok(())
    }
}

impl Pump {
    fn start(socket: Box<dyn Socket>, pipe: DuplexStream) -> Self {
        let (report, ending) = watch::channel(None);
        let stop_after_write = Rc::new(Cell::new(false));
        let stop = Rc::clone(&stop_after_write);
        let task = spawn_local(async move {
            let ((from_broker, to_broker), (from_client, to_client)) =
                (tokio::io::split(socket), tokio::io::split(pipe));
            let Err(cause) = tokio::select! {
                ended = carry_in(from_broker, to_client) => ended,
                ended = carry_out(from_client, to_broker, &stop) => ended,
            };
            report.send_replace(Some(cause.to_string()));
        });
        Self { task, ending, stop_after_write }
    }
}

impl Drop for Pump {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn carry_in(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> io::Result<Infallible> {
    let mut buffer = Vec::with_capacity(PIPE_BYTES);
    loop {
        let carried = timeout(LONGEST_SILENCE, carry(&mut from, &mut buffer, &mut to)).await;
        carried.map_err(|_| io::Error::other("the broker has gone silent"))??;
    }
}

async fn carry_out(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    stop: &Cell<bool>,
) -> io::Result<Infallible> {
    let mut buffer = Vec::with_capacity(PIPE_BYTES);
    while !stop.get() {
        carry(&mut from, &mut buffer, &mut to).await?;
    }
    Err(closed())
}

async fn carry(
    from: &mut (impl AsyncRead + Unpin),
    buffer: &mut Vec<u8>,
    to: &mut (impl AsyncWrite + Unpin),
) -> io::Result<()> {
    buffer.clear();
    if from.read_buf(buffer).await? == 0 {
        return Err(closed());
    }
    to.write_all(buffer).await
}

fn closed() -> io::Error {
    io::Error::other("the connection was closed")
}

pub fn describe(reason: &definitions::Error) -> String {
    reason.description.clone().unwrap_or_else(|| format!("{:?}", reason.condition))
}

impl Refusal for SenderAttachError {
    fn reason(&self) -> Option<&definitions::Error> {
        if let Self::RemoteClosedWithError(reason) = self { Some(reason) } else { None }
    }
}

impl Refusal for ReceiverAttachError {
    fn reason(&self) -> Option<&definitions::Error> {
        if let Self::RemoteClosedWithError(reason) = self { Some(reason) } else { None }
    }
}
