//! Holds the names that a caller gives to the route's `allowed_topics`.

use std::borrow::Cow;

use wildmatch::WildMatch;

use super::{Route, Variables};
use crate::api::ApiError;
use crate::brokers::{Capabilities, InvalidOption, Scope};

/// A route's globs as they stand for one caller.
pub struct AllowedTopics<'a> {
    globs: Vec<Cow<'a, str>>,
    broker: &'static Capabilities,
}

impl<'a> AllowedTopics<'a> {
    pub fn of(route: &'a Route, variables: Variables<'_>) -> Result<Self, ApiError> {
        let broker = route.connection.capabilities();
        let render = |glob: &'a super::Template| {
            glob.render(variables, |variable, value, after| {
                // Under `${claims.tenant}-*`, the tenant `a-b` would share its topics with the tenant `a`.
                let separator = after.chars().next().filter(|c| !c.is_alphanumeric());
                let also: String = broker.wildcards.chars().chain(separator).collect();
                variable.check_plain(&value, variables, &also).map(|()| value)
            })
        };
        Ok(Self { globs: route.allowed_topics.iter().map(render).collect::<Result<_, _>>()?, broker })
    }

    /// What patterns may reach.
    pub fn scope(&self) -> Scope {
        Scope::new(self.globs.iter().map(|glob| &**glob))
    }

    pub fn check(&self, option: &str, name: &str) -> Result<(), InvalidOption> {
        // Brokers read `address::queue` and `a,b` as several names.
        let mut names = name.split("::").flat_map(|part| part.split(','));
        if self.globs.is_empty() || names.all(|name| self.allows(name)) {
            return Ok(());
        }
        let reason = format!("names `{name}`, which reaches outside this route's allowed_topics");
        Err(InvalidOption::new(option, reason))
    }

    fn allows(&self, name: &str) -> bool {
        let mut globs = self.globs.iter().filter(|glob| self.is_same_form(glob, name));
        let Some(wildcard) = name.find(|c| self.broker.wildcards.contains(c)) else {
            return globs.any(|glob| WildMatch::new(glob).matches(name));
        };
        // A wildcard stays inside only a glob that takes every ending of the text before it.
        let (fixed, rest) = name.split_at(wildcard);
        let covered = globs.any(|glob| glob.ends_with('*') && WildMatch::new(glob).matches(fixed));
        // In MQTT and AMQP, `a/#` and `a.#` match `a` too.
        let parent = fixed.strip_suffix(['/', '.']).filter(|_| rest.starts_with('#'));
        covered && parent.is_none_or(|parent| self.allows(parent))
    }

    /// A `*` stands for part of a name, never for what moves the name to another namespace: a scheme,
    /// MQTT's `$share/` and `$SYS/`, Solace's `#share/`, or Pulsar's tenant and namespace.
    fn is_same_form(&self, glob: &str, name: &str) -> bool {
        let slashes = |text: &str| text.matches('/').count();
        glob == "*"
            || (glob.contains("://") == name.contains("://")
                && glob.starts_with(['$', '#']) == name.starts_with(['$', '#'])
                && (self.broker.name != "pulsar" || slashes(glob) == slashes(name)))
    }
}
