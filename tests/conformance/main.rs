//! One suite for every broker, driven by the capabilities that each declares.
//!
//! A trial is named `<broker>[/<driver>]::<area>::<case>[::<transport>]`.

// Each broker's fixture uses a different part of what fixtures are offered.
#![cfg_attr(not(all(feature = "kafka", feature = "redis")), allow(dead_code))]

mod case;
mod cases;
mod failure;
mod fixture;
mod fixtures;
mod life;
mod manual;
mod rig;

use std::process::ExitCode;
use std::sync::Arc;

use libtest_mimic::{Arguments, Completion, Trial};
use testkit::Transport;

use crate::case::Case;
use crate::rig::{Rig, Stand};

const ON_BOTH_DRIVERS: [&str; 2] = ["embedded", "kafka"];
/// Trials mostly wait, so more of them run at once than there are cores.
const THREADS: usize = 12;

fn main() -> ExitCode {
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(THREADS);
    failure::keep_panics_for_the_report();

    let stands = stands();
    let mut trials = manual::trials();
    // Case by case, so that the brokers are at work side by side.
    for (area, cases) in cases::all() {
        for case in cases {
            for stand in stands.iter().filter(|stand| case.applies_to(stand)) {
                trials.extend(case.transports.iter().map(|&transport| trial(area, &case, stand, transport)));
            }
        }
    }
    libtest_mimic::run(&arguments, trials).exit_code()
}

fn stands() -> Vec<Arc<Stand>> {
    let subjects = fixtures::SUBJECTS.iter().copied().flatten();
    let stands = subjects.flat_map(|subject| {
        let has_both = ON_BOTH_DRIVERS.contains(&subject.name);
        let drivers: &[_] = if has_both { &[Some("io-uring"), Some("epoll")] } else { &[None] };
        drivers.iter().map(|&driver| Arc::new(Stand::new(subject, driver)))
    });
    stands.collect()
}

fn trial(area: &str, case: &Case, stand: &Arc<Stand>, transport: Transport) -> Trial {
    let suffix = if case.transports.len() > 1 { format!("::{transport}") } else { String::new() };
    let name = format!("{}::{area}::{}{suffix}", stand.name(), case.name);
    let lacks_server = stand.lacks_server();
    let (stand, run) = (Arc::clone(stand), Arc::clone(&case.run));
    let trial = Trial::ignorable_test(name, move || {
        if stand.driver == Some("io-uring") && !monoio::utils::detect_uring() {
            return Ok(Completion::ignored_with("this machine refuses io_uring"));
        }
        let outcome = failure::catch(|| {
            run(&Rig::shared(&stand, transport));
            Completion::Completed
        });
        outcome.map_err(|report| format!("{report}{}", stand.recent_log()).into())
    });
    trial.with_ignored_flag(lacks_server)
}
