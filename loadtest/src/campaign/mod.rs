//! The fault campaign: clients record a history while things break, and a checker judges it. See `docs/reliability.md`.

mod brokers;
mod check;
mod consumer;
mod event;
mod fault;
mod gateways;
mod history;
mod jobs;
mod life;
mod nemesis;
mod publisher;
mod run;
mod stage;
mod summary;
mod target;
mod witness;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{ValueEnum, value_parser};

use self::history::{Delivery, FaultKind};
use self::target::Target;

#[derive(clap::Args)]
pub struct Args {
    /// The broker, which the campaign starts for itself through its script in tests/brokers
    #[arg(value_name = "BROKER")]
    target: Target,

    /// Decides the faults and the clients' choices, but not their timing [default: at random]
    #[arg(long)]
    seed: Option<u64>,

    /// For how long things break, not counting a broker's restarts
    #[arg(long, default_value_t = 60, value_parser = value_parser!(u32).range(1..=86_400))]
    seconds: u32,

    /// Events offered each second
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..=1_000_000))]
    rate: u32,

    /// The mean pause between two faults of the brokers, of the gateways, and of the clients
    #[arg(long, value_name = "MS", default_value_t = 5000)]
    calm: u32,

    /// Only these faults, each at least once [default: all that the broker can suffer]
    #[arg(long, value_delimiter = ',')]
    faults: Vec<FaultKind>,

    /// The delivery of the group that sends no acknowledgements
    #[arg(long, value_enum, default_value_t)]
    delivery: Delivery,

    /// Puts a relay before each gateway that lies in these ways, so that the run must fail
    #[arg(long, value_name = "LIES", value_delimiter = ',')]
    plant: Vec<stage::Plant>,

    /// The gateway [default: the sluicegate beside this program]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

impl Args {
    fn kinds(&self) -> Vec<FaultKind> {
        let kinds = if self.faults.is_empty() { FaultKind::value_variants() } else { &self.faults };
        kinds.iter().copied().filter(|&kind| self.target.suffers(kind)).collect()
    }
}

pub async fn run(args: Args) -> Result<()> {
    for &fault in &args.faults {
        ensure!(args.target.suffers(fault), "--faults: this broker cannot suffer {fault:?}");
    }
    let seed = args.seed.unwrap_or_else(|| rand::random::<u32>().into());
    println!("seed {seed}");
    let history = run::record(&args, seed).await?;
    summary::print(&history);
    let findings = check::check(&history, &args.target.guarantees());
    ensure!(findings.kinds().next().is_none(), "the campaign with seed {seed} found:\n{findings}");
    println!("no violation");
    Ok(())
}
