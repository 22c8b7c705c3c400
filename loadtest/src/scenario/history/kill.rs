//! A SIGKILL in the midst of publishing, and the proof that it took no event that was answered.

use std::cell::RefCell;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::Signal;
use tokio::sync::Notify;

use super::Shape;
use crate::check::Expected;
use crate::events::{Mode, Source};
use crate::scenario::publish::Publisher;
use crate::scenario::topics::Topics;
use crate::subject::{Server, Subject};

/// Gives the time that the next start took.
pub async fn while_publishing(server: &mut Server, subject: &Subject, shape: &Shape) -> Result<Duration> {
    let topics = Topics::named(subject, shape.topics);
    let publisher = Publisher::new(server, &topics.names, &Source::Generated(shape.size), Mode::Binary);
    let endless = Expected { run: topics.run, writers: shape.connections, each: u32::MAX };
    let (answered, first_answer) = (RefCell::new(vec![0; shape.connections as usize]), Notify::new());
    let note = async |writer: u32, count: u32| {
        answered.borrow_mut()[writer as usize] = count;
        first_answer.notify_one();
        Ok(())
    };
    {
        // It outlives the select, so that its connections are still open when the signal comes.
        let mut publishing = pin!(publisher.observed_requests(endless, Some(shape.batch), note));
        let wait = async {
            first_answer.notified().await;
            tokio::time::sleep(shape.kill_after).await;
        };
        tokio::select! {
            outcome = &mut publishing => {
                outcome.context("before the kill")?;
                bail!("the events ran out before the kill");
            }
            () = wait => server.stop(Signal::KILL).await?,
        }
    }
    let start = server.start_again(subject).await?;

    let answered = answered.take();
    let each = answered.iter().max().map_or(0, |most| most.saturating_add(shape.batch));
    let mut stream = topics.open_history(server, Expected { each, ..endless }).await?.owing_only(&answered);
    let check = async {
        stream.read_all(drop).await?;
        stream.read_aftermath().await
    };
    check.await.context("among those answered before the kill")?;
    Ok(start)
}
