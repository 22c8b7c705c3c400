//! The plan of a stream. A WebSocket has both sides, and one set of options for the two.

use super::Resolver;
use super::values::{Value, Values};
use crate::api::access::Rights;
use crate::api::option_table::{self, Side};
use crate::api::{ApiError, Transport};
use crate::brokers::{InvalidOption, Selection};
use crate::engine::ConsumePlan;
use crate::engine::publish::PublishPlan;

pub(super) const SOCKET_OPTIONS: [&str; 3] = ["consume", "publish_topic", "publish_results"];
const BOTH: [Side; 2] = [Side::Consume, Side::Publish];

pub struct StreamPlan {
    /// `None` under `consume=false`.
    pub consume: Option<ConsumePlan>,
    /// Where a WebSocket's frames go, or why they cannot be published.
    pub publish: Result<PublishPlan, ApiError>,
    pub publish_results: bool,
    pub frame_topic: FrameTopic,
}

/// Where a socket's frames go. It decides whether text that is no command is taken for data or for a mistake.
#[derive(Clone, Copy, PartialEq)]
pub enum FrameTopic {
    /// To its `publish_topic`.
    Named,
    /// To a topic of the route that the socket does not read.
    Unread,
    /// To a topic that it may be reading, or nowhere.
    Read,
}

impl Resolver<'_> {
    pub fn stream_plan(&self, transport: Transport, rights: Rights) -> Result<StreamPlan, ApiError> {
        let plan = if transport == Transport::WebSocket {
            self.socket_plan(rights)
        } else {
            self.response_plan(transport, rights)
        }?;
        if !rights.publish && self.given.iter().any(|(name, _)| name == "dead_letter") {
            return Err(ApiError::forbidden("a caller who names `dead_letter` needs the right to publish"));
        }
        Ok(plan)
    }

    fn response_plan(&self, transport: Transport, rights: Rights) -> Result<StreamPlan, ApiError> {
        rights.require(Side::Consume)?;
        let mut values = self.values(Side::Consume, &[Side::Consume])?;
        values.rule_out(&SOCKET_OPTIONS, "applies only to a WebSocket")?;
        Ok(StreamPlan {
            consume: Some(self.peeking_or_consuming(values, transport)?),
            publish: Err(ApiError::bad_request("only a WebSocket publishes while it consumes")),
            publish_results: false,
            frame_topic: FrameTopic::Read,
        })
    }

    fn socket_plan(&self, rights: Rights) -> Result<StreamPlan, ApiError> {
        let values = self.values(Side::Consume, &BOTH)?;
        let publish_results = values.flag("publish_results") == Some(true);
        let named = values.get("publish_topic").map(|_| FrameTopic::Named);
        let publish = rights.require(Side::Publish).and_then(|()| self.frames_plan(&values));
        if values.flag("consume") == Some(false) {
            if let Some(name) = self.given_only_for(Side::Consume).find(|name| !SOCKET_OPTIONS.contains(name)) {
                return Err(InvalidOption::new(name, "has no effect with `consume=false`").into());
            }
            let frame_topic = named.unwrap_or(FrameTopic::Unread);
            return Ok(StreamPlan { consume: None, publish: Ok(publish?), publish_results, frame_topic });
        }
        rights.require(Side::Consume)?;
        // A socket that reads a pattern has nowhere to publish, which matters only to one who means to.
        let means_to_publish = self.given_only_for(Side::Publish).next().is_some()
            || self.given.iter().any(|(name, _)| name == "publish_topic");
        let publish = if means_to_publish { Ok(publish?) } else { publish };
        let consume = self.peeking_or_consuming(values, Transport::WebSocket)?;
        let topic = publish.as_ref().ok().and_then(|publish| publish.destination.topic.as_deref());
        let is_unread = topic.is_some_and(|topic| reads_only_others(&consume.interest.selection, topic));
        let frame_topic = named.unwrap_or(if is_unread { FrameTopic::Unread } else { FrameTopic::Read });
        Ok(StreamPlan { consume: Some(consume), publish, publish_results, frame_topic })
    }

    fn frames_plan(&self, socket: &Values<'_>) -> Result<PublishPlan, ApiError> {
        let mut values = self.values(Side::Publish, &BOTH)?;
        let for_a_post = ["lines", "split", "id", "forward_headers", "transaction", "reply_to", "timeout"];
        values.rule_out(&for_a_post, "applies to a POST, not to a WebSocket")?;
        if let (Some(given), Some(topic)) = (socket.get("publish_topic"), socket.text("publish_topic")) {
            let topic = self.callers(Side::Publish, "topic", topic, given.layer)?;
            values.redirect(Value { name: given.name, chosen_by_caller: given.chosen_by_caller, ..topic });
        }
        if values.any_from_data() {
            return Err(ApiError::bad_request(
                "this route takes options from each event's data, so publish with a POST",
            ));
        }
        self.publishing(&values)
    }

    /// The caller's options that the other side does not have.
    fn given_only_for(&self, side: Side) -> impl Iterator<Item = &str> {
        let names = self.given.iter().map(|(name, _)| name);
        names.filter(move |&name| match side {
            Side::Publish => option_table::find(self.broker(), Side::Consume, name).is_none(),
            // A group goes with publishing only in a POST's transaction.
            Side::Consume => {
                option_table::find(self.broker(), Side::Publish, name).is_none_or(|spec| spec.name == "group")
            }
        })
    }
}

/// A queue that is read by its name selects nothing, and any topic may feed it.
fn reads_only_others(selection: &Selection, topic: &str) -> bool {
    selection.count() > 0 && selection.named_topics().all(|name| name != topic) && !selection.matches_pattern(topic)
}
