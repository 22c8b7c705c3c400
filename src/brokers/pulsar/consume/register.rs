//! Remembers a group whose pattern matched nothing when it began, so that it is no new group later.
//!
//! Pulsar keeps a group only on a topic. Such a one gets a subscription on an empty topic of ours.

use std::rc::{Rc, Weak};

use pulsar::SubType;
use pulsar::proto::CommandSubscribe;

use super::super::wire::{Fault, retry};
use super::Terms;
use super::attach::Target;
use super::group::Group;
use crate::brokers::Pattern;

impl Group {
    /// False if the broker does not make the topic, or does not let us use it.
    pub async fn register(&self, terms: &Rc<Terms>, patterns: &[Pattern]) -> Result<bool, Fault> {
        let attempt = || async {
            let register = register(terms, true).await?;
            for entry in patterns.iter().map(|pattern| self.entry(pattern)) {
                let (subscription, sub_type) = (entry.name.clone(), entry.kind.into());
                let durable = CommandSubscribe { subscription, sub_type, ..CommandSubscribe::default() };
                let _member = register.subscribe(durable, &Weak::new()).await?;
                register.confirm(&entry).await?;
            }
            Ok(true)
        };
        if patterns.is_empty() { Ok(false) } else { unless_refused(retry(attempt).await) }
    }

    pub async fn is_registered(&self, terms: &Rc<Terms>, patterns: &[Pattern]) -> Result<bool, Fault> {
        let attempt = || async {
            // Counting its partitions could make it.
            let name = terms.cluster.config.namespace.register().full_name;
            if !terms.cluster.log_names().await?.iter().any(|listed| listed.starts_with(&name)) {
                return Ok(false);
            }
            let register = register(terms, false).await?;
            for pattern in patterns {
                if register.has(&self.entry(pattern)).await? {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        if patterns.is_empty() { Ok(false) } else { unless_refused(retry(attempt).await) }
    }

    /// Groups of one name on unrelated topics are strangers, so the pattern is part of the name.
    fn entry(&self, pattern: &Pattern) -> Self {
        let name = format!("{}-{:08x}", self.name, crc32c::crc32c(pattern.as_str().as_bytes()));
        Self { name, kind: SubType::Shared }
    }
}

async fn register(terms: &Rc<Terms>, may_create: bool) -> Result<Target, Fault> {
    let topic = terms.cluster.config.namespace.register();
    let log = topic.logs(terms.cluster.partitions(&topic).await?).next().ok_or_else(Fault::unexpected)?;
    Ok(Target { terms: Rc::clone(terms), log, may_create, was_surveyed: false })
}

fn unless_refused(answer: Result<bool, Fault>) -> Result<bool, Fault> {
    answer.or_else(|fault| if fault.is_passing() { Err(fault) } else { Ok(false) })
}
