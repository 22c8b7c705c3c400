//! How late paced events arrive, counted from when they were due to be sent.

use anyhow::Result;
use hdrhistogram::Histogram;

use crate::check::Expected;
use crate::report::{Metric, Sample};
use crate::tag::Tag;

const NS_PER_MS: f64 = 1e6;

pub struct Arrivals {
    lags_ns: Histogram<u64>,
    /// The sum and the count of the lags in each quarter of the schedule.
    quarters: [(f64, f64); 4],
    events: u64,
}

impl Arrivals {
    pub fn new(expected: Expected) -> Result<Self> {
        const AN_HOUR_NS: u64 = 3_600_000_000_000;
        let lags_ns = Histogram::new_with_max(AN_HOUR_NS, 3)?;
        Ok(Self { lags_ns, quarters: Default::default(), events: expected.each.into() })
    }

    pub fn record(&mut self, tag: Tag, now_ns: u64) {
        let lag = now_ns.saturating_sub(tag.due_ns);
        self.lags_ns.saturating_record(lag);
        let (sum, count) = &mut self.quarters[(u64::from(tag.sequence) * 4 / self.events) as usize];
        (*sum, *count) = (*sum + lag as f64, *count + 1.0);
    }

    pub fn count(&self) -> u64 {
        self.lags_ns.len()
    }

    /// The mean lag of the last quarter less that of the first.
    pub fn growth_ms(&self) -> f64 {
        let mut means = self.quarters.iter().filter(|(_, count)| *count > 0.0).map(|(sum, count)| sum / count);
        means.next().zip(means.next_back()).map_or(0.0, |(first, last)| (last - first) / NS_PER_MS)
    }

    pub fn sample(&self) -> Sample {
        let at = |quantile| self.lags_ns.value_at_quantile(quantile) as f64 / NS_PER_MS;
        Sample::default()
            .with(Metric::P50Ms, at(0.5))
            .with(Metric::P99Ms, at(0.99))
            .with(Metric::MaxMs, at(1.0))
            .with(Metric::LagGrowthMs, self.growth_ms())
            .with(Metric::Checked, self.count() as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lag_that_grows_is_told_from_one_that_is_only_long() {
        let growth = |lag_ms: fn(u64) -> u64| {
            let mut arrivals = Arrivals::new(Expected { run: 1, writers: 1, each: 100 }).unwrap();
            for sequence in 0..100 {
                arrivals.record(Tag { sequence, ..Tag::default() }, lag_ms(sequence.into()) * 1_000_000);
            }
            arrivals.growth_ms()
        };
        assert_eq!(growth(|_| 500), 0.0);
        assert_eq!(growth(|sequence| sequence), 75.0);
    }
}
