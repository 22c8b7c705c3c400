//! Events as server-sent events, and resuming from `Last-Event-ID`.

use ::http::StatusCode;
use ::http::header::{CACHE_CONTROL, HeaderValue};
use ::http::request::Parts;
use bytes::Bytes;

use super::ndjson::write_array;
use super::stream::{Dialect, Stream};
use crate::api::{ApiError, Call, Transport};
use crate::brokers::{BrokerError, InvalidOption, Start};
use crate::engine::{ConsumePlan, Encoding, Format, Layout, Parcel, Subscription, token};
use crate::event::{Raw, Received};
use crate::http::Responder;

const CONTENT_TYPE: &str = "text/event-stream";

static SSE: Dialect = Dialect {
    content_type: CONTENT_TYPE,
    layout: &EVENT,
    heartbeat: b": keep-alive\n\n",
    write_batch,
    write_fault: |error, out| write_notice("error", None, &error.json(), out),
};

static EVENT: Layout = Layout { shows_token: true, write: write_event };

/// A subscription, and the blocks that open its stream.
struct Opened {
    plan: ConsumePlan,
    subscription: Subscription,
    opening: Vec<u8>,
}

enum Refusal {
    Error(ApiError),
    /// An `EventSource` gives up for good on any status but 200, so it is told to come back.
    NotNow,
}

pub async fn open(call: Call, head: &Parts, mut responder: Responder) -> Option<Stream> {
    let last_event_id = head.headers.get("last-event-id").filter(|id| !id.is_empty());
    match subscribe(&call, last_event_id).await {
        Ok(Opened { plan, subscription, mut opening }) => {
            let mut stream = Stream::new(&SSE, call, &plan, subscription, responder);
            if let Some(id) = stream.subscription_id() {
                write_notice(
                    "subscription",
                    None,
                    serde_json::json!({ "id": id }).to_string().as_bytes(),
                    &mut opening,
                );
            }
            stream.open_with(opening);
            return Some(stream);
        }
        Err(Refusal::Error(error)) => error.send(responder).await,
        Err(Refusal::NotNow) => {
            responder.headers().insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
            responder.send(StatusCode::OK, CONTENT_TYPE, Bytes::from_static(b"retry: 1000\n\n")).await;
        }
    }
    None
}

async fn subscribe(call: &Call, last_event_id: Option<&HeaderValue>) -> Result<Opened, Refusal> {
    let link = call.link();
    let mut plan = call.stream_plan(Transport::Sse)?.consume.expect("only a WebSocket can do without consuming");
    if last_event_id.is_some() && link.require_connected().is_err() {
        return Err(Refusal::NotNow);
    }
    let resumed = last_event_id.filter(|_| link.connection().has_positions(&plan.interest));
    if let Some(id) = resumed {
        let position = id.to_str().ok().and_then(|id| token::decode(id).ok());
        let refusal =
            || ApiError::bad_request("`Last-Event-ID` is no position token; send the `id:` of an event of this stream");
        (plan.interest.start, plan.drop) = (Start::After(position.ok_or_else(refusal)?), 0);
        plan.interest.limit = plan.interest.limit.and(plan.take);
    }
    let mut expiry = None;
    let mut subscribed = Subscription::open(link, &plan, true).await;
    if let (Some(_), Err(error @ BrokerError::PositionExpired(_))) = (resumed, &subscribed) {
        expiry = Some(ApiError::consuming(error.clone()));
        plan.interest.start = Start::Earliest;
        subscribed = Subscription::open(link, &plan, true).await;
    }
    let subscription = subscribed.map_err(|error| match error {
        BrokerError::Unavailable(_) if last_event_id.is_some() => Refusal::NotNow,
        error => ApiError::consuming(error).into(),
    })?;
    let start = subscription.start_token().map_err(ApiError::from)?;
    let mut opening = Vec::new();
    match (expiry, start) {
        (Some(expiry), start) => write_notice("position_expired", start.as_deref(), &expiry.json(), &mut opening),
        (None, Some(start)) => {
            write_field("id", &start, &mut opening);
            opening.push(b'\n');
        }
        (None, None) => {}
    }
    Ok(Opened { plan, subscription, opening })
}

fn write_event(event: &Received<'_>, encoding: &Encoding, token: Option<&str>, out: &mut Vec<u8>) {
    write_field("id", token.unwrap_or(event.id()), out);
    write_field("event", event.event_type(), out);
    out.extend_from_slice(b"data: ");
    match (encoding.format(), (encoding.format() == Format::Raw).then(|| event.raw())) {
        (Format::CloudEvents, _) => encoding.write_structured(event, token, out),
        // A reader would turn a carriage return into a line feed, so such text goes as a JSON string.
        (Format::Raw, Some(Raw::Text(text))) if !text.contains('\r') => {
            out.extend(text.replace('\n', "\ndata: ").bytes())
        }
        (Format::Raw, _) => event.write_raw(out),
    }
    out.extend_from_slice(b"\n\n");
}

/// A batch may mix types, so it has no name and reaches `onmessage`.
fn write_batch(parcels: &[Parcel], encoding: &Encoding, out: &mut Vec<u8>) -> Result<(), InvalidOption> {
    if let Some(last) = parcels.last() {
        write_field("id", &last.token()?.unwrap_or_else(|| last.event_id()), out);
    }
    out.extend_from_slice(b"data: ");
    write_array(parcels, encoding, out)?;
    out.extend_from_slice(b"\n\n");
    Ok(())
}

/// An event of the gateway's own.
fn write_notice(name: &str, id: Option<&str>, json: &[u8], out: &mut Vec<u8>) {
    id.inspect(|id| write_field("id", id, out));
    write_field("event", name, out);
    out.extend([b"data: ", json, b"\n\n"].concat());
}

/// Another producer's ids and types may hold anything, and must not be able to start a new field.
fn write_field(name: &str, value: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(name.as_bytes());
    out.extend_from_slice(b": ");
    out.extend(value.bytes().map(|byte| if matches!(byte, b'\n' | b'\r' | 0) { b' ' } else { byte }));
    out.push(b'\n');
}

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        Self::Error(error)
    }
}
