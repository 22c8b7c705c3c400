//! Gathers the outcomes of one batch from the producers that its messages went to.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::oneshot;

use crate::brokers::Outcome;

/// Answers the caller when the last reference is dropped. A message that nobody has spoken for by
/// then is unknown.
pub struct Outcomes {
    /// As this batch's caller wrote it.
    pub topic: Arc<str>,
    known: RefCell<Vec<Option<Outcome>>>,
    reply: Option<oneshot::Sender<Vec<Outcome>>>,
    _busy: Rc<()>,
}

impl Outcomes {
    pub fn new(topic: Arc<str>, count: usize, busy: Rc<()>) -> (Rc<Self>, impl Future<Output = Vec<Outcome>>) {
        let (reply, answer) = oneshot::channel();
        let outcomes = Self { topic, known: RefCell::new(vec![None; count]), reply: Some(reply), _busy: busy };
        (Rc::new(outcomes), async move { answer.await.unwrap_or_else(|_| vec![unanswered(); count]) })
    }

    pub fn set(&self, index: usize, outcome: Outcome) {
        self.known.borrow_mut()[index] = Some(outcome);
    }
}

impl Drop for Outcomes {
    fn drop(&mut self) {
        let outcomes = self.known.take().into_iter().map(|outcome| outcome.unwrap_or_else(unanswered));
        if let Some(reply) = self.reply.take() {
            let _ = reply.send(outcomes.collect());
        }
    }
}

fn unanswered() -> Outcome {
    Outcome::Unknown("pulsar closed the producer or the connection before it answered".to_owned())
}
