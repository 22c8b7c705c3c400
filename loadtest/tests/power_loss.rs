//! The campaign's loss of power can fail, and is refused where it cannot be had.

use std::process::Command;

use tempfile::TempDir;

fn campaign() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_loadtest"));
    command.args("campaign embedded --seed 1 --seconds 6 --rate 100 --calm 1500 --faults power-loss".split(' '));
    command
}

/// Whether it passed, and all that it said.
fn outcome(campaign: &mut Command) -> (bool, String) {
    let output = campaign.output().expect("loadtest runs");
    (output.status.success(), String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned())
}

#[test]
fn a_disk_that_lies_about_syncs_is_found_out() {
    let (has_passed, said) = outcome(campaign().env("FORGETFUL_DISK_LIES", "0"));
    assert!(!has_passed && said.contains("the store does not open after a loss of power"), "{said}");
}

#[test]
fn it_is_refused_without_a_compiler() {
    let empty = TempDir::new().unwrap();
    let (has_passed, said) = outcome(campaign().env("PATH", empty.path()));
    assert!(!has_passed && said.contains("power-loss cannot make its disk: cannot run the C compiler"), "{said}");
}

#[test]
fn it_is_refused_for_a_gateway_whose_writes_are_not_seen() {
    let folder = TempDir::new().unwrap();
    let script = format!("#!/bin/sh\nunset LD_PRELOAD\nexec '{}' \"$@\"\n", testkit::binary().display());
    // By another process, since a file cannot be run while a child of this one has inherited it open for writing.
    let write = ["-ec", r#"printf %s "$0" > gateway; chmod +x gateway"#, &script];
    assert!(Command::new("sh").args(write).current_dir(&folder).status().unwrap().success());
    let (has_passed, said) = outcome(campaign().arg("--binary").arg(folder.path().join("gateway")));
    assert!(!has_passed && said.contains("power-loss cannot see the gateway's writes"), "{said}");
}
