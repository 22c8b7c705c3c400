//! One connection to Redis, on which commands keep their order and every call ends.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{self, LocalBoxFuture};
use redis::aio::{AsyncPushSender, MultiplexedConnection};
use redis::{
    AsyncConnectionConfig, Cmd, FromRedisValue, Pipeline, ProtocolVersion, RedisConnectionInfo, ServerErrorKind, Value,
};
use tokio::sync::{Mutex, Semaphore};
use tokio::task::unconstrained;
use tokio::time::timeout;

use super::config::{Config, Mode};
use super::monitor::{Monitor, closed, silent};
use super::server::{Server, check_role, hello};
use super::session::{failure, login_failure, parse};
use crate::brokers::BrokerError;
use crate::brokers::kit::Address;

pub const OPEN_TIMEOUT: Duration = Duration::from_secs(10);

/// The answers to a pipeline, refusals included, or the loss of the link.
pub type PipelineAnswers = LocalBoxFuture<'static, Result<Vec<Value>, BrokerError>>;

/// How many replicas a `WAIT` got, and how many it asked for.
type Confirmations = Result<(u32, u32), BrokerError>;

/// It closes when dropped.
pub struct Connection {
    pub server: Rc<Server>,
    multiplexed: MultiplexedConnection,
    monitor: Monitor,
    waits_begun: Cell<u64>,
    /// The number of the last `WAIT` that ended, and its answer.
    last_wait: Mutex<(u64, Confirmations)>,
}

/// What the server must be, and stay.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// One that can do the job: see [`check_role`].
    Primary,
    Any,
}

impl Connection {
    pub async fn open(server: Rc<Server>, role: Role) -> Result<Rc<Self>, BrokerError> {
        Self::open_with(server, role, ProtocolVersion::RESP2, AsyncConnectionConfig::new()).await
    }

    /// To ask a server of any role about itself.
    pub async fn to(config: &Arc<Config>, address: &Address) -> Result<Rc<Self>, BrokerError> {
        Self::open(Rc::new(Server::at(config, address)), Role::Any).await
    }

    /// A connection that can subscribe to channels. Their messages go straight to `listener`.
    pub async fn listening(
        server: Rc<Server>,
        role: Role,
        listener: impl AsyncPushSender,
    ) -> Result<Rc<Self>, BrokerError> {
        let options = AsyncConnectionConfig::new().set_push_sender(listener);
        Self::open_with(server, role, ProtocolVersion::RESP3, options).await
    }

    /// Queues the commands before it returns, so that Redis runs them in the order of the calls.
    pub fn send(self: &Rc<Self>, commands: Pipeline) -> PipelineAnswers {
        if commands.is_empty() {
            return future::ready(Ok(Vec::new())).boxed_local();
        }
        let connection = Rc::clone(self);
        let mut answers = unconstrained(async move {
            let answers = connection.multiplexed().send_packed_commands(&commands, 0, commands.len()).await;
            connection.monitor.note_answer();
            if answers.as_ref().is_ok_and(|answers| answers.iter().any(is_read_only)) {
                connection.monitor.probe_now();
            }
            answers.map_err(|error| connection.ended().unwrap_or_else(|| failure(&error)))
        })
        .boxed_local();
        // The crate queues at the first poll, which neither a full queue nor tokio's budget can put off here.
        match (&mut answers).now_or_never() {
            Some(early) => future::ready(early).boxed_local(),
            None => answers,
        }
    }

    pub async fn query<T: FromRedisValue>(self: &Rc<Self>, command: &mut Cmd) -> Result<T, BrokerError> {
        parse(self.ask(command.take()).await?)
    }

    /// A refusal is an answer too.
    pub async fn ask(self: &Rc<Self>, command: Cmd) -> Result<Value, BrokerError> {
        let mut commands = Pipeline::with_capacity(1);
        commands.add_command(command);
        Ok(self.send(commands).await?.pop().unwrap_or_default())
    }

    /// Resolves once enough replicas have all that was sent here. A `WAIT` holds up what follows it, so those who
    /// come during one share the next.
    pub async fn await_replicas(self: &Rc<Self>) -> Result<(), BrokerError> {
        let Mode::Streams { wait, .. } = self.server.config.mode else { return Ok(()) };
        let needed = || wait.replicas.unwrap_or_else(&self.server.replicas_needed);
        if needed() == 0 {
            return Ok(());
        }
        let too_early = self.waits_begun.get();
        let mut last = self.last_wait.lock().await;
        if last.0 <= too_early {
            self.waits_begun.update(|count| count + 1);
            let replicas = needed();
            let answer = self.query(redis::cmd("WAIT").arg((replicas, wait.timeout_ms))).await;
            *last = (self.waits_begun.get(), answer.map(|count| (count, replicas)));
        }
        // A replica may have been given up meanwhile.
        match last.1.clone()? {
            (count, asked) if count >= asked.min(needed()) => Ok(()),
            (count, asked) => Err(BrokerError::Unknown(format!(
                "{count} of {asked} replicas confirmed it within {} ms",
                wait.timeout_ms
            ))),
        }
    }

    /// For the commands that Redis answers more than once.
    pub fn multiplexed(&self) -> MultiplexedConnection {
        self.multiplexed.clone()
    }

    /// Why the link is gone, if it is.
    pub fn ended(&self) -> Option<BrokerError> {
        self.monitor.ended()
    }

    pub async fn lost(&self) -> BrokerError {
        self.monitor.lost().await
    }

    async fn open_with(
        server: Rc<Server>,
        role: Role,
        protocol: ProtocolVersion,
        options: AsyncConnectionConfig,
    ) -> Result<Rc<Self>, BrokerError> {
        let mut login = RedisConnectionInfo::default().set_protocol(protocol).set_db(server.login.database.into());
        if let Some(username) = &server.login.username {
            login = login.set_username(username);
        }
        if let Some(password) = &server.login.password {
            login = login.set_password(password);
        }
        // The crate's own timeout of 500 ms would fail commands that Redis goes on to run, and the
        // engine bounds what is in flight.
        let options = options.set_response_timeout(None).set_pipeline_buffer_size(Semaphore::MAX_PERMITS);
        let opening = async {
            let socket = server.dial().await?;
            MultiplexedConnection::new_with_config(&login, socket, options).await.map_err(login_failure)
        };
        let (multiplexed, driver) = timeout(OPEN_TIMEOUT, opening).await.map_err(|_| silent())??;
        let (mut probed, mode) = (multiplexed.clone(), server.config.mode);
        let judge = move |answer| if role == Role::Primary { check_role(answer, mode) } else { Ok(()) };
        // A broken link is the driver's to report.
        let probe = async move || judge(probed.send_packed_command(&hello(protocol)).await.unwrap_or_default());
        let monitor = Monitor::keep(Rc::clone(&server).drive(driver.map(|()| closed())), probe);
        let last_wait = Mutex::new((0, Ok((0, 0))));
        let connection = Rc::new(Self { server, multiplexed, monitor, waits_begun: Cell::new(0), last_wait });
        judge(connection.ask(hello(protocol)).await?)?;
        Ok(connection)
    }
}

fn is_read_only(answer: &Value) -> bool {
    matches!(answer, Value::ServerError(error) if error.kind() == Some(ServerErrorKind::ReadOnly))
}
