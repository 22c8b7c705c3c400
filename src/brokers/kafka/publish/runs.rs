//! Spreads events without a key over a topic's partitions, many at a time.
//!
//! librdkafka makes a request for each partition that has records, so scattering them one by one
//! multiplies the requests. Its own remedy goes by the clock, and puts a whole burst on one partition.

use std::cell::Cell;

/// Short enough that a hundred events reach three partitions.
const LONGEST: u8 = 48;

#[derive(Default)]
pub struct Runs {
    number: Cell<u16>,
    length: Cell<u8>,
    round: Cell<Option<u64>>,
}

impl Runs {
    /// The run of the next event. Events of one `round` leave together, so another round begins another run.
    pub fn next(&self, round: u64) -> u16 {
        if self.round.replace(Some(round)) != Some(round) {
            // In turn, rounds of one size would always give their short last run to the same partitions.
            self.begin(rand::random());
        } else if self.length.get() == LONGEST {
            self.begin(self.number.get().wrapping_add(1));
        }
        self.length.update(|length| length + 1);
        self.number.get()
    }

    fn begin(&self, number: u16) {
        self.number.set(number);
        self.length.set(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_round_moves_on_to_the_next_run() {
        let runs = Runs::default();
        let first = runs.next(0);
        assert!((1..LONGEST).all(|_| runs.next(0) == first));
        assert_eq!(runs.next(0), first.wrapping_add(1));
    }

    #[test]
    fn rounds_of_one_size_favour_no_partition() {
        const ROUNDS: u64 = 4000;
        for (size, partitions) in [(1, 3), (50, 2), (100, 3), (100, 6)] {
            let (runs, mut events) = (Runs::default(), vec![0; partitions]);
            for round in 0..ROUNDS {
                (0..size).for_each(|_| events[usize::from(runs.next(round)) % partitions] += 1);
            }
            // Half a fair share is more than fifteen standard deviations below it.
            let least = ROUNDS * size / partitions as u64 / 2;
            assert!(events.iter().all(|events| *events > least), "rounds of {size}: {events:?}");
        }
    }
}
