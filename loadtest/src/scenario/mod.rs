//! The kinds of work that are measured, and what they share.

mod arrivals;
pub mod backlog;
pub mod consume;
pub mod fanout;
pub mod history;
pub mod idle;
pub mod ingest;
pub mod latency;
mod publish;
mod read;
mod streams;
mod topics;
pub mod upload;

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::RangedI64ValueParser;

fn count() -> RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..)
}

fn positive(text: &str) -> Result<f64> {
    let number = text.parse()?;
    ensure!((1e-3..=1e9).contains(&number), "it must be from 0.001 to a billion");
    Ok(number)
}

fn seconds(text: &str) -> Result<Duration> {
    positive(text).map(Duration::from_secs_f64)
}
