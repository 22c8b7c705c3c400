//! Spreads events without a key over a topic's partitions, many at a time.
//!
//! librdkafka makes a request for each partition that has records, so scattering them one by one
//! multiplies the requests. Its own remedy goes by the clock, and puts a whole burst on one partition.

use std::cell::Cell;

/// Short enough that a hundred events reach three partitions.
const LONGEST: u8 = 48;

pub struct Runs {
    number: Cell<u16>,
    length: Cell<u8>,
    round: Cell<u64>,
}

impl Runs {
    /// Gateways that start together should not all begin with one partition.
    pub fn new() -> Self {
        Self { number: Cell::new(rand::random()), length: Cell::new(0), round: Cell::new(0) }
    }

    /// The run of the next event. Events of one `round` leave together, so another round begins another run.
    pub fn next(&self, round: u64) -> u16 {
        if self.round.replace(round) != round || self.length.get() == LONGEST {
            self.number.update(|number| number.wrapping_add(1));
            self.length.set(0);
        }
        self.length.update(|length| length + 1);
        self.number.get()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_ends_with_its_round_or_at_its_longest() {
        let runs = Runs::new();
        let first = runs.next(0);
        assert!((1..LONGEST).all(|_| runs.next(0) == first));
        assert_eq!([0, 0, 1, 2].map(|round| runs.next(round).wrapping_sub(first)), [1, 1, 2, 3]);
    }
}
