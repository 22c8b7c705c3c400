//! The embedded broker has no other client than the gateway, so its history is checked against a queue.

use anyhow::{Context, Result};
use async_trait::async_trait;
use tokio::time::timeout;

use super::{Log, READ_WAIT, Witness};
use crate::campaign::consumer::Stream;
use crate::campaign::history::Sighting;
use crate::campaign::stage::Stage;
use crate::campaign::target::WITNESS;

pub struct Embedded;

#[async_trait(?Send)]
impl Witness for Embedded {
    async fn open<'a>(&self, stage: &'a Stage) -> Result<Box<dyn Log + 'a>> {
        subscribe(stage, &(stage.target.following() + "&from=earliest")).await
    }

    async fn open_queue<'a>(&self, stage: &'a Stage) -> Result<Option<Box<dyn Log + 'a>>> {
        subscribe(stage, &format!("/events?queue={WITNESS}")).await.map(Some)
    }
}

async fn subscribe<'a>(stage: &'a Stage, target: &str) -> Result<Box<dyn Log + 'a>> {
    Ok(Box::new(Stream::open(stage, stage.gateways[0].address(), target, None, false).await?))
}

#[async_trait(?Send)]
impl Log for Stream<'_> {
    async fn next(&mut self) -> Result<Vec<Sighting>> {
        loop {
            let Ok(read) = timeout(READ_WAIT, Stream::next(self)).await else { return Ok(Vec::new()) };
            let read = read?.context("the gateway ended the witness's stream")?;
            if !read.is_empty() {
                return Ok(read.into_iter().map(|(seen, _)| seen).collect());
            }
        }
    }
}
