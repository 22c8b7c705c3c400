//! Running the contenders in turn, round after round, so that a drifting machine treats all alike.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};

use crate::report::{Report, Sample};
use crate::subject::{Server, Subject};

#[derive(clap::Args)]
#[command(next_help_heading = "Rounds and output")]
pub struct Rounds {
    /// Rounds whose medians are reported [default: 3; upload and backlog: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    rounds: Option<u32>,

    /// Rounds before those, checked but not counted [default: 1; idle, upload, backlog and history: 0]
    #[arg(long, value_name = "N")]
    warm_up: Option<u32>,

    /// Write every round's figures here
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    /// Write a chart here
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

pub trait Scenario {
    /// Whether each round has a new server, because memory that a process has freed still counts as its own.
    const RESTARTS: bool = false;
    const ROUNDS: u32 = 3;
    /// Whether a run is given no server, because it stops and starts one of its own.
    const STARTS_ITS_SERVER: bool = false;

    /// One run, which fails if an event was lost, repeated or out of order. A baseline has no server.
    async fn run(&self, subject: &Subject, server: Option<&Server>) -> Result<Sample>;
}

impl Rounds {
    /// Each subject doing the same work.
    pub async fn compare(&self, title: String, subjects: Vec<Subject>, work: &impl Scenario) -> Result<()> {
        self.compare_each(title, subjects.into_iter().map(|subject| (subject, work)).collect()).await
    }

    pub async fn compare_each<S: Scenario>(&self, title: String, contenders: Vec<(Subject, &S)>) -> Result<()> {
        let warm_up = self.warm_up.unwrap_or(u32::from(!S::RESTARTS));
        let rounds = warm_up + self.rounds.unwrap_or(S::ROUNDS);
        let bar = ProgressBar::new(u64::from(rounds) * contenders.len() as u64)
            .with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {msg}")?);
        bar.enable_steady_tick(Duration::from_secs(1));

        let mut servers: Vec<Option<Server>> = contenders.iter().map(|_| None).collect();
        let mut samples = vec![Vec::new(); contenders.len()];
        for round in 0..rounds {
            let stage = if round < warm_up { "warm-up".to_owned() } else { format!("round {}", round - warm_up + 1) };
            // Who goes first changes too, since a run pays for what the one before left the broker to do.
            for index in (0..contenders.len()).map(|turn| (turn + round as usize) % contenders.len()) {
                let ((subject, work), server) = (&contenders[index], &mut servers[index]);
                let label = format!("{}, {stage}", subject.name);
                bar.set_message(label.clone());
                if server.is_none() && !S::STARTS_ITS_SERVER {
                    *server = Server::start(subject).await.with_context(|| label.clone())?;
                }
                let sample = work.run(subject, server.as_ref()).await.context(label)?;
                samples[index].extend((round >= warm_up).then_some(sample));
                server.take_if(|_| S::RESTARTS);
                bar.inc(1);
            }
        }
        bar.finish_and_clear();

        let names = contenders.into_iter().map(|(subject, _)| subject.name);
        let report = Report::new(title, names.zip(samples));
        print!("{}", report.table());
        for (path, text) in [(&self.json, serde_json::to_string_pretty(&report)?), (&self.svg, report.chart())] {
            if let Some(path) = path {
                std::fs::write(path, text + "\n").with_context(|| format!("cannot write {}", path.display()))?;
            }
        }
        Ok(())
    }
}
