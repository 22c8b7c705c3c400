//! Publishing a batch to a channel.

use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::{self, LocalBoxFuture};
use redis::{Cmd, Value};

use super::outcome;
use super::wire::{Commands, Run, Wire};
use crate::brokers::redis::config::Config;
use crate::brokers::redis::session::{login_failure, parse};
use crate::brokers::redis::vigil::Vigil;
use crate::brokers::{Batch, BrokerError, Details, Outcome};

/// A connection that does nothing but `PUBLISH`. It closes once it is dropped and every batch is answered.
pub struct Publisher {
    wire: Wire,
    vigil: Vigil,
}

impl Publisher {
    pub async fn open(config: &Config) -> Result<Rc<Self>, BrokerError> {
        let (wire, driver) = Wire::over(config.endpoint.dial().await?);
        let pinged = wire.clone();
        let vigil = Vigil::keep(driver, async move || drop(pinged.send(Commands::One(redis::cmd("PING"))).await));
        let publisher = Rc::new(Self { wire, vigil });
        if let Some(password) = &config.endpoint.password {
            publisher.log_in(redis::cmd("AUTH").arg(&config.endpoint.username).arg(password)).await?;
        }
        // Channels belong to no database, but every subscriber's session would fail on a wrong one.
        if config.database != 0 {
            publisher.log_in(redis::cmd("SELECT").arg(config.database)).await?;
        }
        // A server that is loading its data, or wants a password, says so only when asked something.
        parse::<()>(publisher.ask(&mut redis::cmd("PING")).await?)?;
        Ok(publisher)
    }

    pub fn publish(self: &Rc<Self>, batch: Batch) -> LocalBoxFuture<'static, Vec<Outcome>> {
        let count = batch.messages.len();
        if let Some(error) = self.vigil.ended() {
            return future::ready(vec![Outcome::Refused(error.to_string()); count]).boxed_local();
        }
        let place = Details::default().text("channel", batch.destination.topic.as_deref().unwrap_or_default());
        let answers = self.send(Commands::Publish(batch));
        async move {
            let mut outcomes = Vec::with_capacity(count);
            match answers.await {
                Ok(runs) => {
                    for Run { answer, count } in runs {
                        outcomes.resize(outcomes.len() + count, outcome(&place, answer));
                    }
                }
                Err(error) => outcomes.resize(count, Outcome::Unknown(error.to_string())),
            }
            outcomes
        }
        .boxed_local()
    }

    pub async fn lost(&self) -> BrokerError {
        self.vigil.lost().await
    }

    async fn log_in(self: &Rc<Self>, step: &mut Cmd) -> Result<(), BrokerError> {
        self.ask(step).await.and_then(parse).map_err(login_failure)
    }

    async fn ask(self: &Rc<Self>, command: &mut Cmd) -> Result<Value, BrokerError> {
        Ok(self.send(Commands::One(command.take())).await?.pop().map(|run| run.answer).unwrap_or_default())
    }

    fn send(self: &Rc<Self>, commands: Commands) -> impl Future<Output = Result<Vec<Run>, BrokerError>> + use<> {
        let (publisher, answers) = (Rc::clone(self), self.wire.send(commands));
        async move {
            let Ok(runs) = answers.await else { return Err(publisher.lost().await) };
            publisher.vigil.note_answer();
            Ok(runs)
        }
    }
}
