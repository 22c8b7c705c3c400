//! Publishing a batch to a channel.

use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::{self, LocalBoxFuture};
use redis::Cmd;
use tokio::time::timeout;

use super::outcome;
use super::wire::{Commands, Run, Wire};
use crate::brokers::redis::config::Config;
use crate::brokers::redis::session::{OPEN_TIMEOUT, login_failure, parse};
use crate::brokers::redis::vigil::{Vigil, silent};
use crate::brokers::{Batch, BrokerError, Details, Outcome};

/// A connection that does nothing but `PUBLISH`. It closes once it is dropped and every batch is answered.
pub struct Publisher {
    wire: Wire,
    vigil: Vigil,
}

impl Publisher {
    pub async fn open(config: &Config) -> Result<Rc<Self>, BrokerError> {
        let opening = async {
            let (wire, driver) = Wire::over(config.endpoint.dial().await?);
            let pinged = wire.clone();
            let ping = async move || drop(pinged.send(Commands::One(redis::cmd("PING"))).await);
            let publisher = Rc::new(Self { wire, vigil: Vigil::keep(driver, ping) });
            publisher.log_in(config).await.map_err(login_failure)?;
            // A server that is loading its data, or wants a password, says so only when asked something.
            publisher.run(&mut redis::cmd("PING")).await?;
            Ok(publisher)
        };
        timeout(OPEN_TIMEOUT, opening).await.map_err(|_| silent())?
    }

    pub fn publish(self: &Rc<Self>, batch: Batch) -> LocalBoxFuture<'static, Vec<Outcome>> {
        let count = batch.messages.len();
        if let Some(error) = self.vigil.ended() {
            return future::ready(vec![Outcome::Refused(error.to_string()); count]).boxed_local();
        }
        let place = Details::default().text("channel", batch.destination.topic.as_deref().unwrap_or_default());
        let (publisher, answers) = (Rc::clone(self), self.wire.send(Commands::Publish(batch)));
        async move {
            let mut outcomes = Vec::with_capacity(count);
            for Run { answer, count } in answers.await {
                publisher.vigil.note_answer();
                outcomes.resize(outcomes.len() + count, outcome(&place, answer));
            }
            if outcomes.len() < count {
                outcomes.resize(count, Outcome::Unknown(publisher.lost().await.to_string()));
            }
            outcomes
        }
        .boxed_local()
    }

    pub async fn lost(&self) -> BrokerError {
        self.vigil.lost().await
    }

    async fn log_in(&self, config: &Config) -> Result<(), BrokerError> {
        if let Some(password) = &config.endpoint.password {
            self.run(redis::cmd("AUTH").arg(&config.endpoint.username).arg(password)).await?;
        }
        // Channels belong to no database, but every subscriber's session would fail on a wrong one.
        if config.database != 0 {
            self.run(redis::cmd("SELECT").arg(config.database)).await?;
        }
        Ok(())
    }

    async fn run(&self, command: &mut Cmd) -> Result<(), BrokerError> {
        match self.wire.send(Commands::One(command.take())).await.pop() {
            Some(run) => parse(run.answer),
            None => Err(self.lost().await),
        }
    }
}
