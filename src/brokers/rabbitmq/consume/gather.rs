//! Fills one fetch from several queues.

use std::collections::VecDeque;
use std::task::Poll;

use crate::brokers::{BrokerError, Delivery, Fetched};

/// What is at hand: first the deliveries to repeat, then one from each source in turn. A source that fails
/// must do so again, since its error waits for the next call when there are deliveries to give.
pub fn gather<S>(
    again: &mut VecDeque<Delivery>,
    sources: &mut VecDeque<S>,
    max: usize,
    mut poll: impl FnMut(&mut S) -> Poll<Result<Delivery, BrokerError>>,
) -> Poll<Result<Fetched, BrokerError>> {
    let (mut deliveries, mut bytes, mut silent) = (Vec::new(), 0, 0);
    while deliveries.len() < max && bytes < Fetched::MAX_BYTES {
        let next = match again.pop_front() {
            Some(delivery) => Poll::Ready(Ok(delivery)),
            None if silent == sources.len() => break,
            None => poll(&mut sources[0]),
        };
        match next {
            Poll::Ready(Ok(delivery)) => {
                (bytes, silent) = (bytes + delivery.message.size(), 0);
                deliveries.push(delivery);
            }
            Poll::Ready(Err(error)) if deliveries.is_empty() => return Poll::Ready(Err(error)),
            Poll::Ready(Err(_)) => break,
            Poll::Pending => silent += 1,
        }
        sources.rotate_left(sources.len().min(1));
    }
    if deliveries.is_empty() { Poll::Pending } else { Poll::Ready(Ok(deliveries.into())) }
}
