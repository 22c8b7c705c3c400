//! A request that is one event needs no queue and no order.

use std::sync::Arc;

use super::results::ResultWriter;
use super::{Ingested, Tally};
use crate::brokers::{Batch, Destination};
use crate::engine::Link;

/// Publishes the event, unless it is rejected already, and appends its result.
pub async fn publish_one(
    link: &Link,
    destination: &Arc<Destination>,
    Ingested { event, place }: Ingested,
    errors_only: bool,
    out: &mut Vec<u8>,
) -> Tally {
    let mut results = ResultWriter::new(out, errors_only);
    match event {
        Err(rejection) => results.rejection(&rejection, place),
        Ok(event) => {
            let id = event.id().to_owned();
            let batch = Batch { destination: Arc::clone(destination), messages: vec![event.into_message()] };
            let outcomes = link.publish(batch).await.await;
            results.expect(1);
            outcomes.iter().for_each(|outcome| results.outcome(&id, place, outcome));
        }
    }
    results.tally
}
