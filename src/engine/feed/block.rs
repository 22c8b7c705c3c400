//! The events of one fetch, and their bytes in each encoding that a subscriber has asked for.

use std::sync::{Arc, OnceLock};

use crate::brokers::{Delivery, InvalidOption, Position};
use crate::engine::{Encoding, token};

/// Subscribers with yet other encodings write the events for themselves.
const KEPT_ENCODINGS: usize = 4;

pub struct Block {
    deliveries: Vec<Delivery>,
    /// The positions before the first event and after the last, where the broker has positions.
    pub(super) start: Option<Arc<Position>>,
    pub(super) end: Option<Arc<Position>>,
    pub(super) bytes: usize,
    /// The feed had several readers, so keeping the encoded bytes pays.
    crowded: bool,
    encoded: [OnceLock<Box<Encoded>>; KEPT_ENCODINGS],
}

struct Encoded {
    encoding: Encoding,
    bytes: Vec<u8>,
    /// Where each event begins, and the last ends.
    bounds: Result<Vec<usize>, InvalidOption>,
}

impl Block {
    pub(super) fn new(
        mut deliveries: Vec<Delivery>,
        start: Option<Arc<Position>>,
        end: Option<Arc<Position>>,
        crowded: bool,
    ) -> Self {
        deliveries.shrink_to_fit();
        let events: usize = deliveries.iter().map(|delivery| delivery.message.size()).sum();
        // A B-tree's nodes are about half full, and the smallest has eleven places.
        let position = end.as_ref().map_or(0, |end| end.len().max(6) * 2 * size_of::<crate::brokers::Mark>());
        let bytes = size_of::<Self>() + events + position;
        Self { deliveries, start, end, bytes, crowded, encoded: Default::default() }
    }

    pub fn deliveries(&self) -> &[Delivery] {
        &self.deliveries
    }

    pub fn partitions(&self) -> usize {
        self.start.as_ref().map_or(0, |start| start.len())
    }

    pub fn write(&self, index: usize, encoding: &Encoding, out: &mut Vec<u8>) -> Result<(), InvalidOption> {
        let needs_token = encoding.wants_tokens() && self.start.is_some();
        if let Some(encoded) = (self.crowded || needs_token).then(|| self.encoded(encoding)).flatten() {
            let bounds = encoded.bounds.as_ref().map_err(Clone::clone)?;
            out.extend_from_slice(&encoded.bytes[bounds[index]..bounds[index + 1]]);
        } else {
            let token = if needs_token { self.token(index)? } else { None };
            encoding.write(&self.deliveries[index].message, token.as_deref(), out);
        }
        Ok(())
    }

    pub fn token(&self, index: usize) -> Result<Option<String>, InvalidOption> {
        let mut position = self.start.as_deref().cloned();
        self.deliveries[..=index].iter().for_each(|delivery| pass(&mut position, delivery));
        position.as_ref().map(|position| token::encode(position, None)).transpose()
    }

    fn encoded(&self, encoding: &Encoding) -> Option<&Encoded> {
        let kept = self.encoded.iter().map(|slot| &**slot.get_or_init(|| Box::new(self.encode(encoding))));
        kept.into_iter().find(|encoded| encoded.encoding == *encoding)
    }

    fn encode(&self, encoding: &Encoding) -> Encoded {
        let mut position = self.start.as_deref().filter(|_| encoding.wants_tokens()).cloned();
        let mut bytes = Vec::with_capacity(self.bytes);
        let ends = self.deliveries.iter().map(|delivery| {
            pass(&mut position, delivery);
            let token = position.as_ref().map(|position| token::encode(position, None)).transpose()?;
            encoding.write(&delivery.message, token.as_deref(), &mut bytes);
            Ok(bytes.len())
        });
        let bounds = std::iter::once(Ok(0)).chain(ends).collect();
        bytes.shrink_to_fit();
        Encoded { encoding: *encoding, bytes, bounds }
    }
}

pub(super) fn pass(position: &mut Option<Position>, delivery: &Delivery) {
    if let (Some(position), Some(mark)) = (position, &delivery.mark) {
        token::advance(position, mark);
    }
}
