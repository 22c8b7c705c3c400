//! Publishing: a task for each topic keeps its batches in order while producers come and go.

mod outcomes;
mod producer;
mod writer;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, ready};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, spawn_local};
use tokio::time::Instant;

use self::outcomes::Outcomes;
use self::writer::{Job, TopicWriter};
use super::wire::Cluster;
use crate::brokers::{Batch, InvalidOption, Outcome};

pub struct Publisher {
    cluster: Rc<Cluster>,
    /// By full name, so that both ways to name a topic share one order.
    topics: RefCell<HashMap<String, CachedTopic>>,
}

/// Dropping it ends the topic's writer, once that has its answers.
struct CachedTopic {
    jobs: mpsc::UnboundedSender<Job>,
    writer: AbortHandle,
    /// Each unanswered batch holds a clone.
    busy: Rc<()>,
    last_used: Instant,
}

impl Publisher {
    pub fn new(cluster: Rc<Cluster>) -> Self {
        Self { cluster, topics: RefCell::default() }
    }

    pub fn publish(&self, batch: Batch) -> LocalBoxFuture<'static, Vec<Outcome>> {
        let count = batch.messages.len();
        self.enqueue(batch)
            .unwrap_or_else(|error| ready(vec![Outcome::Invalid(error.to_string()); count]).boxed_local())
    }

    /// Ends all that is under way, as unknown. A writer would reconnect by itself, and be overtaken by the
    /// next client's.
    pub fn give_up(&self) {
        self.topics.take().into_values().for_each(|cached| cached.writer.abort());
    }

    fn enqueue(&self, batch: Batch) -> Result<LocalBoxFuture<'static, Vec<Outcome>>, InvalidOption> {
        let topic = self.cluster.config.namespace.topic(batch.destination.topic.as_deref().unwrap_or_default())?;
        let (mut topics, now) = (self.topics.borrow_mut(), Instant::now());
        if !topics.contains_key(&topic.full_name) {
            make_room(&mut topics, self.cluster.config.max_cached_topics);
        }
        let name = topic.name.clone();
        let cached = topics.entry(topic.full_name.clone()).or_insert_with(|| {
            let (jobs, queue) = mpsc::unbounded_channel();
            let writer = spawn_local(TopicWriter::new(Rc::clone(&self.cluster), topic).run(queue)).abort_handle();
            CachedTopic { jobs, writer, busy: Rc::default(), last_used: now }
        });
        cached.last_used = now;
        let (outcomes, answer) = Outcomes::new(name, batch.messages.len(), Rc::clone(&cached.busy));
        // The writer lives as long as this sender.
        let _ = cached.jobs.send(Job { messages: batch.messages, outcomes, queued: now });
        Ok(answer.boxed_local())
    }
}

/// A busy topic stays, or its next batch could overtake those that wait.
fn make_room(topics: &mut HashMap<String, CachedTopic>, limit: usize) {
    while topics.len() >= limit {
        let idle = topics.iter().filter(|(_, cached)| Rc::strong_count(&cached.busy) == 1);
        let Some(oldest) = idle.min_by_key(|(_, cached)| cached.last_used).map(|(name, _)| name.clone()) else {
            return;
        };
        topics.remove(&oldest);
    }
}
