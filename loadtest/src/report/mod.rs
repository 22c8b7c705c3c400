//! What a comparison found.

mod chart;
mod sample;
mod table;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

pub use self::sample::{Meter, Metric, Sample, Usage};

#[derive(Serialize)]
pub struct Report {
    title: String,
    machine: String,
    contenders: Vec<Contender>,
}

#[derive(Serialize)]
struct Contender {
    name: String,
    figures: BTreeMap<Metric, Figure>,
}

#[derive(Serialize)]
struct Figure {
    median: f64,
    /// The first contender's median over this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    ratio: Option<f64>,
    rounds: Vec<f64>,
}

impl Report {
    pub fn new(title: String, samples: impl Iterator<Item = (String, Vec<Sample>)>) -> Self {
        let mut contenders: Vec<Contender> = Vec::new();
        for (name, samples) in samples {
            let mut rounds = BTreeMap::<Metric, Vec<f64>>::new();
            for (metric, value) in samples.into_iter().flat_map(|sample| sample.0) {
                rounds.entry(metric).or_default().push(value);
            }
            let figure = |(metric, rounds): (Metric, Vec<f64>)| {
                let median = median(rounds.clone());
                let first = contenders.first().and_then(|first| first.figures.get(&metric));
                let ratio = first.filter(|_| metric.is_compared() && median > 0.0).map(|first| first.median / median);
                (metric, Figure { median, ratio, rounds })
            };
            contenders.push(Contender { name, figures: rounds.into_iter().map(figure).collect() });
        }
        Self { title, machine: machine(), contenders }
    }

    fn metrics(&self) -> BTreeSet<Metric> {
        self.contenders.iter().flat_map(|contender| contender.figures.keys().copied()).collect()
    }
}

impl Figure {
    /// The lowest and the highest round.
    fn range(&self) -> (f64, f64) {
        self.rounds.iter().fold((self.median, self.median), |(low, high), &value| (low.min(value), high.max(value)))
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}

/// Three significant digits, or all before the point.
fn number(value: f64) -> String {
    let decimals = if value.fract() == 0.0 { 0.0 } else { (2.0 - value.abs().log10().floor()).clamp(0.0, 4.0) };
    format!("{value:.0$}", decimals as usize)
}

fn machine() -> String {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let processors = read("/proc/cpuinfo");
    let model = processors.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(':')?.1.trim()));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    format!(
        "{cores} cores of {}, Linux {}",
        model.unwrap_or("an unnamed CPU"),
        read("/proc/sys/kernel/osrelease").trim()
    )
}
