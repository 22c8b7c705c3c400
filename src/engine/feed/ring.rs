//! A feed's recent blocks, numbered from 0, and the positions that they span.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Block;
use super::block::pass;
use crate::brokers::{BrokerError, Fetched, Position};
use crate::engine::budget::Charge;
use crate::engine::token::{advance, has_reached};

#[derive(Default)]
pub(super) struct Ring {
    blocks: VecDeque<Arc<Block>>,
    first: u64,
    /// Where block 0 began.
    origin: Option<Arc<Position>>,
    /// Every event between these two is in `blocks`.
    base: Option<Arc<Position>>,
    head: Option<Arc<Position>>,
    bytes: usize,
    charge: Charge,
    /// The subscription is in place.
    pub is_open: bool,
    /// Why nothing follows the last block.
    pub failure: Option<BrokerError>,
    /// A better feed has the same events, and readers should move there.
    pub is_superseded: bool,
}

impl Ring {
    pub fn open(&mut self, start: Option<Position>) {
        self.head = start.map(Arc::new);
        self.base = self.head.clone();
        self.origin = self.head.clone();
        self.is_open = true;
    }

    pub fn first(&self) -> u64 {
        self.first
    }

    /// The number that the next block will have.
    pub fn end(&self) -> u64 {
        self.first + self.blocks.len() as u64
    }

    pub fn origin(&self) -> Option<Arc<Position>> {
        self.origin.clone()
    }

    pub fn head(&self) -> Option<Arc<Position>> {
        self.head.clone()
    }

    /// The blocks from `number` on, or `None` if that one is gone.
    pub fn blocks_from(&self, number: u64) -> Option<impl Iterator<Item = &Arc<Block>>> {
        Some(self.blocks.range(number.checked_sub(self.first)? as usize..))
    }

    /// The first block that a reader at `position` needs, if the ring has all that follows it.
    /// A position past the head is not taken on trust: the broker must judge it.
    pub fn find(&self, position: &Position) -> Option<u64> {
        let (base, head) = (self.base.as_ref()?, self.head.as_ref()?);
        let is_read = |block: &Arc<Block>| block.end.as_ref().is_some_and(|end| has_reached(position, end));
        (has_reached(position, base) && has_reached(head, position))
            .then(|| self.first + self.blocks.partition_point(is_read) as u64)
    }

    pub fn append(&mut self, fetched: Fetched, crowded: bool) {
        let start = self.head.clone();
        let mut position = start.as_deref().cloned();
        fetched.deliveries.iter().for_each(|delivery| pass(&mut position, delivery));
        if let Some(position) = &mut position {
            fetched.passed.iter().for_each(|mark| _ = advance(position, mark));
        }
        self.head = position.map(Arc::new);
        if !fetched.deliveries.is_empty() {
            let block = Block::new(fetched.deliveries, start, self.head.clone(), crowded);
            self.bytes += block.bytes;
            self.blocks.push_back(Arc::new(block));
        }
    }

    /// Takes out the oldest blocks until `max_bytes` is met, but none from number `keep_from` on.
    /// The caller drops them outside the lock.
    pub fn trim(&mut self, max_bytes: usize, keep_from: u64) -> Vec<Arc<Block>> {
        let mut evicted = Vec::new();
        while self.bytes > max_bytes
            && self.first < keep_from
            && let Some(block) = self.blocks.pop_front()
        {
            self.first += 1;
            self.bytes -= block.bytes;
            self.base = block.end.clone();
            evicted.push(block);
        }
        // Once as messages, and once more encoded.
        self.charge.set(self.bytes * 2);
        evicted
    }
}
