//! Events as lines of JSON.

use super::stream::{Dialect, Stream};
use super::{open_subscription, refuse};
use crate::api::{ApiError, Call, Transport};
use crate::brokers::InvalidOption;
use crate::engine::token::{self, Bookmark};
use crate::engine::{Encoding, Events, Format, Layout, Output, Step};
use crate::event::Received;
use crate::http::Responder;

pub struct Ndjson(Encoding);

static LINE: Layout = Layout {
    shows_token: false,
    write: |event, encoding, token, out| {
        match encoding.format() {
            Format::CloudEvents => encoding.write_structured(event, token, out),
            Format::Raw => event.write_raw(out),
        }
        out.push(b'\n');
    },
};

static ELEMENT: Layout = Layout { shows_token: false, write: write_element };

pub async fn open(call: Call, responder: Responder) -> Option<Stream<Ndjson>> {
    let subscribed = async {
        let plan = call.stream_plan(Transport::Ndjson)?.consume.expect("only a WebSocket can do without consuming");
        let subscription = open_subscription(&call, &plan, &responder).await.map_err(ApiError::consuming)?;
        if plan.positions {
            subscription.start_token()?;
        }
        Ok::<_, ApiError>((plan, subscription))
    };
    match subscribed.await {
        Ok((plan, subscription)) => {
            Some(Stream::new(Ndjson(Encoding::new(&LINE, &plan)), call, &plan, subscription, responder))
        }
        Err(error) => {
            refuse(&call, error, responder).await;
            None
        }
    }
}

impl Dialect for Ndjson {
    fn content_type(&self) -> &'static str {
        "application/x-ndjson"
    }

    fn write_step(&mut self, step: &Step, out: &mut Output) -> Result<(), InvalidOption> {
        match step {
            Step::Events(events) => events.slices().iter().try_for_each(|slice| slice.write(&self.0, out))?,
            Step::Batch(events) => {
                write_array(events, &self.0, out)?;
                out.own().push(b'\n');
            }
            Step::Heartbeat => out.own().push(b'\n'),
            Step::Position(bookmark) => out.own().extend(position_notice(bookmark)?.into_iter().chain([b'\n'])),
            Step::Revoked(ids) if self.0.format() == Format::CloudEvents => {
                out.own().extend(ApiError::revoked(ids.clone()).json().into_iter().chain([b'\n']));
            }
            Step::Reselected(_) | Step::Revoked(_) => {}
        }
        Ok(())
    }

    fn write_end(&mut self, fault: Option<&ApiError>, out: &mut Vec<u8>) {
        if let Some(fault) = fault {
            out.extend(fault.json());
            out.push(b'\n');
        }
    }
}

/// Tells a client that asked for `positions` how far hidden events have taken it.
pub fn position_notice(bookmark: &Bookmark) -> Result<Vec<u8>, InvalidOption> {
    let token = token::encode(&bookmark.position, bookmark.reselection.as_ref())?;
    Ok(serde_json::json!({ "position": token }).to_string().into_bytes())
}

/// Appends a batch as one JSON array on one line, which is its form on every transport.
pub fn write_array(events: &Events, encoding: &Encoding, out: &mut Output) -> Result<(), InvalidOption> {
    out.own().push(b'[');
    for (index, slice) in events.slices().iter().enumerate() {
        let (encoded, elements) = slice.encoded(&encoding.with_layout(&ELEMENT))?;
        let bytes = encoded.bytes_of(elements);
        out.share(encoded, bytes.start + usize::from(index == 0)..bytes.end);
    }
    out.own().push(b']');
    Ok(())
}

/// With the comma before it.
fn write_element(event: &Received<'_>, encoding: &Encoding, token: Option<&str>, out: &mut Vec<u8>) {
    out.push(b',');
    match encoding.format() {
        Format::CloudEvents => encoding.write_structured(event, token, out),
        Format::Raw => event.write_raw_json(out),
    }
}
