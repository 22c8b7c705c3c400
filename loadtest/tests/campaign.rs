//! Short fault campaigns, on the gateway that `cargo test --workspace` builds beside `loadtest`.
//!
//! However slow the machine, a run goes on until each named fault was dealt and each kind of client has had its turn.

use std::process::Command;

const OF_GATEWAYS_AND_CLIENTS: &str =
    "gateway-kill,gateway-drain,gateway-reload,rebalance,client-vanish,client-stall,never-ack,endpoint-outage";

/// Gives whether it passed, its summary, and its notes with its findings.
fn campaign(arguments: &str) -> (bool, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_loadtest"));
    let output = command.arg("campaign").args(arguments.split(' ')).output().expect("loadtest runs");
    let [summary, notes] = [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into_owned());
    (output.status.success(), summary, notes)
}

/// Gives the summary.
fn passes(arguments: &str, in_summary: &[&str]) -> String {
    let (has_passed, summary, notes) = campaign(arguments);
    assert!(has_passed && summary.ends_with("no violation\n"), "{notes}\n{summary}");
    for text in in_summary {
        assert!(summary.contains(text), "no {text}:\n{notes}\n{summary}");
    }
    summary
}

/// Each finding is a kind of violation, and a part of one of its examples.
fn finds(plants: &str, expected: &[(&str, &str)]) {
    let arguments =
        format!("embedded --seed 1 --seconds 2 --rate 100 --calm 500 --faults client-stall --plant {plants}");
    let (has_passed, summary, notes) = campaign(&arguments);
    let findings = notes.split_once("found:\n").map_or("", |(_, findings)| findings);
    for (kind, example) in expected {
        let after_kind = findings.lines().skip_while(|line| !line.starts_with(kind)).skip(1);
        let is_found = after_kind.take_while(|line| line.starts_with(' ')).any(|line| line.contains(example));
        assert!(!has_passed && is_found, "`{kind}` was not found:\n{notes}\n{summary}");
    }
}

#[test]
fn the_embedded_broker_neither_lies_nor_loses() {
    passes(
        &format!(
            "embedded --seed 1 --seconds 12 --rate 100 --calm 1000 --faults {OF_GATEWAYS_AND_CLIENTS},short-calls"
        ),
        &["GatewayKill", "GatewayDrain", "GatewayReload", "EndpointOutage", "in the witness's queue", "the copiers"],
    );
}

#[test]
fn a_group_with_the_default_delivery_loses_nothing() {
    passes(
        "embedded --seed 1 --seconds 4 --rate 100 --calm 1000 --faults gateway-kill,client-stall --delivery at-least-once",
        &["GatewayKill", "passive, AtLeastOnce"],
    );
}

#[test]
#[ignore = "needs Redis"]
fn redis_streams_neither_lie_nor_lose() {
    let faults = format!("broker-kill,broker-pause,link-cut,link-stall,reply-loss,{OF_GATEWAYS_AND_CLIENTS}");
    passes(
        &format!("redis-streams --seed 1 --seconds 15 --rate 100 --calm 1500 --faults {faults}"),
        &["BrokerKill", "ReplyLoss", "GatewayKill"],
    );
}

#[test]
#[ignore = "needs Redis"]
fn redis_streams_tell_of_what_is_trimmed() {
    // A trim is left out while the readers are far behind, as they may be when every write waits for a busy disk.
    let arguments = "redis-streams --seed 1 --seconds 4 --rate 20 --calm 1000 --faults trim,client-stall";
    assert!((0..10).any(|_| passes(arguments, &[]).contains("Trim")), "no run could trim the stream");
}

#[test]
fn a_run_without_a_fault_fails() {
    let (has_passed, _, notes) = campaign("embedded --seconds 1 --rate 100 --calm 60000");
    assert!(!has_passed && notes.contains("no fault fired"), "{notes}");
}

#[test]
fn lies_about_deliveries_are_found() {
    finds("drop,damage,misroute", &[("skipped", ""), ("damaged", ""), ("on the wrong topic", "")]);
    finds("repeat,no-filter", &[("repeated", "without a group"), ("delivered, though a filter", "with a filter")]);
}

#[test]
fn lies_about_results_are_found() {
    let (missing, present) = ("stored by its result, but not on the broker", "refused, invalid or cut short, but");
    finds("false-success,false-abort", &[(missing, ""), (present, "transaction")]);
    finds(
        "false-refusal,no-key,no-transaction",
        &[(present, ""), ("stored twice", "job"), ("a transaction stored in", "")],
    );
}
