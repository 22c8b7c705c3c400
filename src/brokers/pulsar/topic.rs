//! Topic names, as callers write them and as the broker does.

use std::sync::Arc;

use pulsar::proto::ServerError;

use super::wire::ServerFault;
use crate::brokers::{InvalidOption, Selection};

const DOMAIN: &str = "persistent://";
const PARTITION_SUFFIX: &str = "-partition-";
/// An empty topic, whose subscriptions stand for groups, whatever becomes of their topics.
const REGISTER: &str = "__sluicegate_groups";
const MAX_NAME_BYTES: usize = 1024;

/// The namespace of bare names, as `tenant/namespace`.
#[derive(Clone, Debug)]
pub struct Namespace(String);

#[derive(Clone, Debug)]
pub struct Topic {
    /// As the caller wrote it, which is how results and events name it.
    pub name: Arc<str>,
    pub full_name: String,
}

/// What producers and consumers attach to: a topic without partitions, or one partition.
#[derive(Clone, Debug)]
pub struct Log {
    pub topic: Topic,
    pub partition: Option<u32>,
}

impl Namespace {
    pub fn new(tenant: &str, namespace: &str) -> Self {
        Self(format!("{tenant}/{namespace}"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Pulsar's short form `tenant/namespace/name` is refused: a route's glob `orders-*` would let
    /// it reach into other tenants.
    pub fn topic(&self, name: &str) -> Result<Topic, InvalidOption> {
        check_name("topic", name)?;
        if is_internal(name.rsplit('/').next().unwrap_or(name)) {
            return Err(InvalidOption::new("topic", "names one of pulsar's or the gateway's own topics"));
        }
        let full_name = match name.strip_prefix(DOMAIN) {
            None if !name.contains('/') => format!("{DOMAIN}{}/{name}", self.0),
            Some(path) if path.split('/').count() == 3 && !path.split('/').any(str::is_empty) => name.to_owned(),
            _ => {
                let reason = "must be a name without `/`, or persistent://tenant/namespace/name, on pulsar";
                return Err(InvalidOption::new("topic", reason));
            }
        };
        Ok(Topic { name: name.into(), full_name })
    }

    /// Reads a name from the broker's list of this namespace, which has one for each partition.
    pub fn listed(&self, full_name: &str) -> Option<Log> {
        let (name, partition) = split_partition(full_name.rsplit('/').next()?);
        Some(Log { topic: self.topic(name).ok()?, partition })
    }

    pub fn register(&self) -> Topic {
        Topic { name: REGISTER.into(), full_name: format!("{DOMAIN}{}/{REGISTER}", self.0) }
    }

    pub fn check_selection(&self, selection: &Selection) -> Result<(), InvalidOption> {
        if selection.patterns.iter().any(|pattern| pattern.as_str().contains(DOMAIN)) {
            let reason = format!("matches bare names on pulsar, those of the connection's namespace {}", self.0);
            return Err(InvalidOption::new("pattern", reason));
        }
        selection.named_topics().try_for_each(|name| self.topic(name).map(drop))
    }
}

impl Topic {
    /// As `tenant/namespace`, and the name in it.
    pub fn split(&self) -> (&str, &str) {
        self.full_name[DOMAIN.len()..].rsplit_once('/').unwrap_or_default()
    }

    /// The log of this topic that has this full name.
    pub fn log_named(&self, full_name: &str) -> Option<Log> {
        let (name, partition) =
            if full_name == self.full_name { (full_name, None) } else { split_partition(full_name) };
        (name == self.full_name).then(|| Log { topic: self.clone(), partition })
    }

    /// Pulsar counts 0 partitions in a topic that has none.
    pub fn logs(&self, partitions: u32) -> impl Iterator<Item = Log> {
        (0..partitions.max(1))
            .map(move |index| Log { topic: self.clone(), partition: (partitions > 0).then_some(index) })
    }
}

impl Log {
    pub fn full_name(&self) -> String {
        match self.partition {
            Some(index) => format!("{}{PARTITION_SUFFIX}{index}", self.topic.full_name),
            None => self.topic.full_name.clone(),
        }
    }

    /// The partition as message ids give it, also where the caller named it as a topic.
    pub fn id_partition(&self) -> i64 {
        self.partition.or_else(|| split_partition(&self.topic.name).1).map_or(-1, i64::from)
    }
}

pub fn check_group(name: &str) -> Result<(), InvalidOption> {
    if name == "__compaction" {
        return Err(InvalidOption::new("group", "names the subscription of pulsar's own compactor"));
    }
    let is_escape = |rest: &str| rest.as_bytes().get(..2).is_some_and(|two| two.iter().all(u8::is_ascii_hexdigit));
    if !name.split('%').skip(1).all(is_escape) {
        return Err(InvalidOption::new("group", "cannot hold this `%`: pulsar decodes a group's name like a URL"));
    }
    check_name("group", name)
}

/// Whether this is the broker's answer to a name such as `orders-partition-9`, which it never makes on use.
pub fn is_missing_partition(name: &str, fault: &ServerFault) -> bool {
    split_partition(name).1.is_some()
        && matches!(fault.code(), Some(ServerError::TopicNotFound | ServerError::NotAllowedError))
}

/// The logs of a namespace's topic policies and transactions, and our register.
fn is_internal(local_name: &str) -> bool {
    matches!(split_partition(local_name).0, "__change_events" | REGISTER) || local_name.starts_with("__transaction_")
}

fn check_name(option: &str, name: &str) -> Result<(), InvalidOption> {
    if name.trim().is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        let reason = format!("must be 1 to {MAX_NAME_BYTES} bytes, not blank, without control characters, on pulsar");
        return Err(InvalidOption::new(option, reason));
    }
    Ok(())
}

fn split_partition(name: &str) -> (&str, Option<u32>) {
    let split = name.rsplit_once(PARTITION_SUFFIX).and_then(|(topic, digits)| {
        let index: u32 = digits.parse().ok()?;
        (index.to_string() == digits).then_some((topic, Some(index)))
    });
    split.unwrap_or((name, None))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_bare_or_whole() {
        let namespace = Namespace::new("acme", "shop");
        assert_eq!(namespace.topic("orders").unwrap().full_name, "persistent://acme/shop/orders");
        assert_eq!(namespace.topic("persistent://a/b/c").unwrap().full_name, "persistent://a/b/c");
        for name in ["", " ", "a\nb", "a/b/c", "persistent://a/b", "persistent://a//c", "non-persistent://a/b/c"] {
            assert!(namespace.topic(name).is_err(), "{name:?}");
        }
    }

    #[test]
    fn pulsars_own_names_are_refused() {
        let namespace = Namespace::new("a", "b");
        for name in ["__change_events", "__change_events-partition-0", "__transaction_buffer_snapshot", REGISTER] {
            let whole = format!("persistent://a/b/{name}");
            assert!(namespace.topic(name).is_err() && namespace.topic(&whole).is_err(), "{name}");
            assert!(namespace.listed(&whole).is_none(), "{name}");
        }
        assert!(check_group("__compaction").is_err() && check_group("100%").is_err());
        assert!(namespace.topic("__mine").is_ok() && check_group("__mine").is_ok());
    }

    #[test]
    fn a_listed_partition_belongs_to_its_topic() {
        let namespace = Namespace::new("a", "b");
        for (listed, name, partition) in
            [("t-partition-12", "t", Some(12)), ("t", "t", None), ("t-partition-01", "t-partition-01", None)]
        {
            let full_name = format!("persistent://a/b/{listed}");
            let log = namespace.listed(&full_name).unwrap();
            assert_eq!((&*log.topic.name, log.partition, log.full_name()), (name, partition, full_name));
        }
    }
}
