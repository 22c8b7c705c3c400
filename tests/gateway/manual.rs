//! The manual's pages on configuration are held to the program.

use std::process::Command;

use crate::{check, text};

const REFERENCE: &str = include_str!("../../docs/configuration.md");
const PAGES: [&str; 3] = [REFERENCE, include_str!("../../docs/security.md"), include_str!("../../docs/operations.md")];

#[test]
fn every_example_passes_check() {
    let blocks = PAGES.iter().flat_map(|page| page.split("```toml\n").skip(1));
    let examples: Vec<_> = blocks.map(|block| block.split("```").next().unwrap()).collect();
    assert!(examples.len() >= 4);
    for example in examples {
        let names = example.split("${env.").skip(1).map(|rest| rest.split('}').next().unwrap());
        let secrets: Vec<_> = names.map(|name| (name, format!("{name:0>40}"))).collect();
        let env: Vec<_> = secrets.iter().map(|(name, secret)| (*name, secret.as_str())).collect();
        let output = check(example, &env);
        assert!(output.status.success(), "{example}\n{}", text(&output.stderr));
    }
}

#[test]
fn the_reference_has_every_key() {
    let config = "x = 1\nadmin.x = 1\nlimits.x = 1\ntls.x = 1\nkeys.a.x = 1\n\
                  jwt.a = { x = 1, jwks_url = 'https://a' }\nroutes = [{ x = 1, access = [{ x = 1 }] }]";
    let output = check(config, &[]);
    let lists: Vec<_> = text(&output.stderr).lines().filter_map(|line| line.split_once("the keys here are ")).collect();
    assert_eq!(lists.len(), 8, "{}", text(&output.stderr));
    for key in lists.iter().flat_map(|(_, keys)| keys.split(", ")) {
        let forms = [format!("`{key}`"), format!("[{key}]"), format!("[{key}.NAME]")];
        assert!(forms.iter().any(|form| REFERENCE.contains(form)), "the reference lacks {key}");
    }
}

#[test]
fn the_reference_has_every_flag() {
    let help = Command::new(testkit::binary()).arg("--help").output().unwrap();
    let flags: Vec<_> = text(&help.stdout).split_whitespace().filter(|word| word.starts_with("--")).collect();
    assert!(flags.len() >= 10);
    for flag in flags {
        assert!(REFERENCE.contains(&format!("`{flag}")), "the reference lacks {flag}");
    }
}
