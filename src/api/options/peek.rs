//! `peek=true`: a subscription that takes nothing from any other, and leaves nothing behind.

use super::Resolver;
use super::values::{STARTS, Values};
use crate::api::{ApiError, Transport};
use crate::brokers::InvalidOption;
use crate::engine::ConsumePlan;

/// What makes a subscriber a member, and `control`, whose commands could add a queue later.
const TAKING: [&str; 9] = [
    "group",
    "consumer",
    "group_instance_id",
    "subscription_type",
    "delivery",
    "acks",
    "max_in_flight",
    "ack_timeout",
    "control",
];

impl Resolver<'_> {
    pub(super) fn peeking_or_consuming(
        &self,
        mut values: Values<'_>,
        transport: Transport,
    ) -> Result<ConsumePlan, ApiError> {
        if values.flag("peek") != Some(true) {
            return self.consuming(values, transport);
        }
        let overrides = &self.route.allowed_overrides;
        // A member never sees what its group is done with, so neither does one who could only have been a member.
        let is_live_only = values.get("group").is_some() && !overrides.allows("group") && !overrides.allows("peek");
        values.rule_out(&TAKING, "cannot go with `peek`, which looks without consuming")?;
        if is_live_only {
            let unless = "on a route that sets the group, unless its allowed_overrides have `peek`";
            if values.text("from") != Some("latest") {
                values.rule_out(&STARTS, &format!("cannot go with `peek` {unless}"))?;
            }
            if transport == Transport::Sse {
                let reason = format!("cannot go with server-sent events, which can resume in the past, {unless}");
                return Err(InvalidOption::new("peek", reason).into());
            }
        }
        let plan = self.consuming(values, transport)?;
        if !self.route.connection.broker().can_peek(&plan.interest) {
            let broker = self.broker().name;
            let reason = format!("cannot look at this queue: on the {broker} broker, reading it takes its events");
            return Err(InvalidOption::new("peek", reason).into());
        }
        Ok(plan)
    }
}
