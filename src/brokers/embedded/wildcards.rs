//! Topics have `/`-separated levels. In a filter `*` is one level, `ab*` one level that starts so,
//! and a last `>` one or more levels.

use std::collections::{BTreeSet, HashMap};

/// Also bounds the depth of the recursion over levels.
const MAX_NAME_BYTES: usize = 512;

/// Filters with their owners. A look-up costs by the topic and the filters that fit it, however
/// many others there are.
#[derive(Debug, Default)]
pub struct Trie {
    /// The owners of the filters that end here.
    here: BTreeSet<u64>,
    /// The owners of the filters that go on from here with `>`.
    below: BTreeSet<u64>,
    levels: HashMap<Box<str>, Trie>,
    /// By what stands before the `*`.
    prefixes: HashMap<Box<str>, Trie>,
}

impl Trie {
    pub fn insert(&mut self, filter: &str, owner: u64) {
        self.edit(Some(filter), &|owners| owners.insert(owner));
    }

    pub fn remove(&mut self, filter: &str, owner: u64) {
        self.edit(Some(filter), &|owners| owners.remove(&owner));
    }

    /// Calls `found` once for each filter that matches.
    pub fn find(&self, topic: &str, found: &mut impl FnMut(u64)) {
        self.below.iter().copied().for_each(&mut *found);
        let (level, rest) = first_level(topic);
        let starts = (0..=level.len()).take_while(|_| !self.prefixes.is_empty()).filter_map(|end| level.get(..end));
        for child in starts.filter_map(|start| self.prefixes.get(start)).chain(self.levels.get(level)) {
            match rest {
                Some(rest) => child.find(rest, found),
                None => child.here.iter().copied().for_each(&mut *found),
            }
        }
    }

    fn edit(&mut self, filter: Option<&str>, change: &impl Fn(&mut BTreeSet<u64>) -> bool) -> bool {
        let (level, rest) = match filter {
            None => return change(&mut self.here),
            Some(">") => return change(&mut self.below),
            Some(filter) => first_level(filter),
        };
        let (children, name) = match level.strip_suffix('*') {
            Some(prefix) => (&mut self.prefixes, prefix),
            None => (&mut self.levels, level),
        };
        let child = children.entry(name.into()).or_default();
        let changed = child.edit(rest, change);
        if child.is_empty() {
            children.remove(name);
        }
        changed
    }

    fn is_empty(&self) -> bool {
        self.here.is_empty() && self.below.is_empty() && self.levels.is_empty() && self.prefixes.is_empty()
    }
}

/// The reason why nothing can be published to `topic`, to follow the option's name.
pub fn check_name(topic: &str) -> Result<(), String> {
    check_length(topic)?;
    if topic.contains(['*', '>']) {
        return Err("cannot hold `*` or `>` when publishing to the embedded broker: they are wildcards".to_owned());
    }
    Ok(())
}

pub fn check_filter(filter: &str) -> Result<(), String> {
    check_length(filter)?;
    let levels = if filter == ">" { "" } else { filter.strip_suffix("/>").unwrap_or(filter) };
    if levels.split('/').any(|level| level.strip_suffix('*').unwrap_or(level).contains(['*', '>'])) {
        return Err(format!(
            "has a misplaced wildcard in `{filter}`: on the embedded broker `*` ends a level and `>` is the last level"
        ));
    }
    Ok(())
}

/// What stands before the first wildcard, if there is one.
pub fn literal_prefix(filter: &str) -> Option<&str> {
    filter.split_once(['*', '>']).map(|(prefix, _)| prefix)
}

pub fn check_length(name: &str) -> Result<(), String> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES {
        return Err(format!("must be a name of 1 to {MAX_NAME_BYTES} bytes on the embedded broker"));
    }
    Ok(())
}

pub fn first_level(name: &str) -> (&str, Option<&str>) {
    name.split_once('/').map_or((name, None), |(level, rest)| (level, Some(rest)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn matches(filter: &[&str], topic: &[&str]) -> bool {
        match (filter, topic) {
            ([], []) | ([">"], [_, ..]) => true,
            ([wanted, filter @ ..], [level, topic @ ..]) => {
                wanted.strip_suffix('*').map_or(wanted == level, |start| level.starts_with(start))
                    && matches(filter, topic)
            }
            _ => false,
        }
    }

    fn levels(of: &'static [&'static str]) -> impl Strategy<Value = Vec<&'static str>> {
        prop::collection::vec(prop::sample::select(of), 1..4)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn finds_what_matching_each_filter_alone_finds(
            mut filters in prop::collection::vec(levels(&["a", "ab", "é", "", "*", "a*", "ab*", "é*", ">"]), 1..30),
            topic in levels(&["a", "ab", "abc", "é", "éa", ""]),
        ) {
            filters.retain(|filter| check_filter(&filter.join("/")).is_ok());
            let mut trie = Trie::default();
            (0..).zip(&filters).for_each(|(owner, filter)| trie.insert(&filter.join("/"), owner));
            let mut found = Vec::new();
            trie.find(&topic.join("/"), &mut |owner| found.push(owner));
            found.sort_unstable();
            let matching = (0..).zip(&filters).filter(|(_, filter)| matches(filter, &topic));
            prop_assert_eq!(found, matching.map(|(owner, _)| owner).collect::<Vec<u64>>());

            (0..).zip(&filters).for_each(|(owner, filter)| trie.remove(&filter.join("/"), owner));
            prop_assert!(trie.is_empty());
        }
    }

    #[test]
    fn misplaced_wildcards_are_refused() {
        for filter in ["a/>/b", "a>", "*a", "a*b/c", "a/**", ">/>", ""] {
            assert!(check_filter(filter).is_err(), "{filter}");
        }
        for filter in [">", "*", "a/>", "*/b*/>", "a//b"] {
            assert_eq!(check_filter(filter), Ok(()), "{filter}");
        }
    }
}
