//! Opening a stream of server-sent events, and resuming it from `Last-Event-ID`.

mod blocks;
mod writer;

use std::borrow::Cow;

use ::http::StatusCode;
use ::http::header::{CACHE_CONTROL, HeaderValue, PRAGMA};
use ::http::request::Parts;
use bytes::Bytes;

use self::blocks::{Notice, OWN_PREFIX, write_notice};
use self::writer::Writer;
use super::stream::Stream;
use super::{open_subscription, refuse};
use crate::api::options::LAST_EVENT_ID;
use crate::api::transport::lists;
use crate::api::{ApiError, Call, Transport};
use crate::brokers::{Acks, BrokerError, Start};
use crate::engine::token::{self, Bookmark, Names};
use crate::engine::{ConsumePlan, Subscription};
use crate::http::Responder;

const CONTENT_TYPE: &str = "text/event-stream";

struct Opened {
    plan: ConsumePlan,
    subscription: Subscription,
    /// The token of the start, if the stream's ids are positions.
    start: Option<String>,
    /// Why the stream does not go on from `Last-Event-ID`.
    expiry: Option<ApiError>,
}

enum Refusal {
    Error(ApiError),
    /// An `EventSource` gives up for good on any status but 200, so it is told to come back.
    NotNow(BrokerError),
}

pub async fn open(call: Call, head: &Parts, mut responder: Responder) -> Option<Stream<Writer>> {
    match subscribe(&call, last_event_id(head).as_deref(), &responder).await {
        Ok(Opened { plan, subscription, start, expiry }) => {
            // `fetch` sends this for the polyfills of `EventSource`, which bypass the cache. Clients that take every
            // block with data for an event, such as a script behind curl, do not.
            let ids_need_data = lists(&head.headers, PRAGMA, "no-cache");
            let mut writer = Writer::new(&plan, start.is_some(), ids_need_data);
            let mut opening = Vec::new();
            match (expiry, start) {
                (Some(expiry), id) => {
                    write_notice(Notice::PositionExpired, id.as_deref(), &expiry.json(), &mut opening)
                }
                (None, Some(start)) => writer.write_lone_id(&start, &mut opening),
                (None, None) => {}
            }
            let mut stream = Stream::new(writer, call, &plan, subscription, responder);
            if let Some(id) = stream.subscription_id() {
                let mut notice = serde_json::json!(Names::of(&plan.interest.selection));
                notice["id"] = id.into();
                write_notice(Notice::Subscription, None, notice.to_string().as_bytes(), &mut opening);
            }
            stream.open_with(opening);
            return Some(stream);
        }
        Err(Refusal::Error(error)) => refuse(&call, error, responder).await,
        Err(Refusal::NotNow(cause)) => {
            call.traffic().refused();
            call.grant().note_end(&ApiError::consuming(cause));
            responder.headers().insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
            responder.send(StatusCode::OK, CONTENT_TYPE, Bytes::from_static(b"retry: 1000\n\n")).await;
        }
    }
    None
}

/// The header goes first: an `EventSource` keeps its first URL, and sends the newer id beside it.
fn last_event_id(head: &Parts) -> Option<Cow<'_, str>> {
    let header = head.headers.get("last-event-id").filter(|id| !id.is_empty());
    header.map(|id| String::from_utf8_lossy(id.as_bytes())).or_else(|| {
        let pairs = url::form_urlencoded::parse(head.uri.query()?.as_bytes());
        let ids = pairs.filter(|(name, id)| name.eq_ignore_ascii_case(LAST_EVENT_ID) && !id.is_empty());
        ids.last().map(|(_, id)| id)
    })
}

async fn subscribe(call: &Call, last_event_id: Option<&str>, responder: &Responder) -> Result<Opened, Refusal> {
    let link = call.link();
    let mut plan = call.stream_plan(Transport::Sse)?.consume.expect("only a WebSocket can do without consuming");
    let mut is_resumed = false;
    if let Some(id) = last_event_id {
        link.require_connected().map_err(Refusal::NotNow)?;
        is_resumed = resume(call, &mut plan, id)?;
    }
    let may_have_gap = last_event_id.is_some() && !is_resumed && !is_held_by_broker(call, &plan);
    let mut expiry = may_have_gap.then(|| {
        let reason = "this stream has no positions, so events published since `Last-Event-ID` may be missing";
        ApiError::consuming(BrokerError::PositionExpired(reason.to_owned()))
    });
    let mut subscribed = open_subscription(call, &plan, responder).await;
    if let (true, Err(error @ BrokerError::PositionExpired(_))) = (is_resumed, &subscribed) {
        expiry = Some(ApiError::consuming(error.clone()));
        plan.interest.start = Start::Earliest;
        subscribed = open_subscription(call, &plan, responder).await;
    }
    let subscription = subscribed.map_err(|error| match error {
        BrokerError::Unavailable(_) if last_event_id.is_some() || call.is_draining() => Refusal::NotNow(error),
        error => ApiError::consuming(error).into(),
    })?;
    let start = if plan.ids { subscription.start_token().map_err(ApiError::from)? } else { None };
    Ok(Opened { plan, subscription, start, expiry })
}

/// Whether a group or queue keeps the events while the client is away.
fn is_held_by_broker(call: &Call, plan: &ConsumePlan) -> bool {
    let connection = call.link().connection();
    connection.capabilities().acks != Acks::Never && !connection.broker().can_peek(&plan.interest)
}

/// Makes the plan go on from an id, and says whether that held a position.
fn resume(call: &Call, plan: &mut ConsumePlan, id: &str) -> Result<bool, ApiError> {
    let topics_only = id.strip_prefix(OWN_PREFIX);
    if topics_only.is_none() && !call.link().connection().has_positions(&plan.interest) {
        return Ok(false);
    }
    let Bookmark { position, reselection } = token::decode(topics_only.unwrap_or(id)).map_err(|_| {
        ApiError::bad_request("`Last-Event-ID` is no position token; send the `id:` of an event of this stream")
    })?;
    if topics_only.is_none() {
        (plan.interest.start, plan.drop) = (Start::After(position), 0);
        plan.interest.limit = plan.interest.limit.and(plan.take);
    }
    call.resume_selection(plan, reselection.as_ref())?;
    let dropped = reselection.map(|change| change.added().without(&Names::of(&plan.interest.selection)));
    if let Some(name) = dropped.iter().flat_map(Names::iter).next() {
        return Err(ApiError::bad_request(format!(
            "`Last-Event-ID` is from a stream that began with other topics and then subscribed to `{name}`; \
             name that one too"
        )));
    }
    Ok(topics_only.is_none())
}

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        Self::Error(error)
    }
}
