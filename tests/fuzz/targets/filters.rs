//! The embedded broker's trie finds what reading each filter alone, level by level, does.

#[allow(dead_code)]
#[path = "../../../src/brokers/embedded/wildcards.rs"]
mod embedded;

use super::Target;

/// An input is a topic and any number of filters, with `~` between.
pub const TARGET: Target = Target {
    name: "filters",
    check,
    seeds: &[b"ab/c/d~a*/>~*/c/*~>~ab/c~ab/c/d/>~ab/c/d", b"a//x~a/*/x~*/*/*~a*//*"],
    words: &["~", "/", "*", ">", "é", "a"],
};

fn check(input: &[u8]) -> bool {
    let Some((topic, filters)) = str::from_utf8(input).ok().and_then(|text| text.split_once('~')) else { return false };
    if embedded::check_name(topic).is_err() {
        return false;
    }
    let mut filters =
        Vec::from_iter((0..).zip(filters.split('~').filter(|filter| embedded::check_filter(filter).is_ok())));
    let mut trie = embedded::Trie::default();
    filters.iter().for_each(|(owner, filter)| trie.insert(filter, *owner));
    let any_matches = filters.iter().any(|(_, filter)| embedded_matches(filter, topic));
    while !filters.is_empty() {
        let mut found = Vec::new();
        trie.find(topic, &mut |owner| found.push(owner));
        found.sort_unstable();
        let matching = filters.iter().filter(|(_, filter)| embedded_matches(filter, topic));
        assert_eq!(found, Vec::from_iter(matching.map(|(owner, _)| *owner)));
        filters.drain(filters.len() / 2..).for_each(|(owner, filter)| trie.remove(filter, owner));
    }
    assert_eq!(format!("{trie:?}"), format!("{:?}", embedded::Trie::default()));
    any_matches
}

pub fn embedded_matches(filter: &str, topic: &str) -> bool {
    let (filter, topic) = (levels(filter), levels(topic));
    let fits = |(wanted, level): (&&str, &&str)| match wanted.strip_suffix('*') {
        Some(start) => level.starts_with(start),
        None => wanted == level,
    };
    match &filter[..] {
        [start @ .., ">"] => topic.len() > start.len() && start.iter().zip(&topic).all(fits),
        _ => topic.len() == filter.len() && filter.iter().zip(&topic).all(fits),
    }
}

pub fn mqtt_matches(filter: &str, topic: &str) -> bool {
    let (filter, topic) = (levels(filter), levels(topic));
    let fits = |(wanted, level): (&&str, &&str)| *wanted == "+" || wanted == level;
    match &filter[..] {
        ["+" | "#", ..] if topic[0].starts_with('$') => false,
        [start @ .., "#"] => topic.len() >= start.len() && start.iter().zip(&topic).all(fits),
        _ => topic.len() == filter.len() && filter.iter().zip(&topic).all(fits),
    }
}

fn levels(name: &str) -> Vec<&str> {
    name.split('/').collect()
}
