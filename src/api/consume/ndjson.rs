//! Events as lines of JSON.

use super::stream::{Dialect, Stream};
use super::{open_subscription, refuse};
use crate::api::{ApiError, Call, Transport};
use crate::brokers::InvalidOption;
use crate::engine::{Encoding, Format, Layout, Parcel, Step};
use crate::event::Received;
use crate::http::Responder;

struct Ndjson(Encoding);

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

pub async fn open(call: Call, responder: Responder) -> Option<Stream> {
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
            let dialect = Box::new(Ndjson(Encoding::new(&LINE, &plan)));
            Some(Stream::new(dialect, call, &plan, subscription, responder))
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

    fn write_step(&mut self, step: &Step, out: &mut Vec<u8>) -> Result<(), InvalidOption> {
        match step {
            Step::Events(parcels) => parcels.iter().try_for_each(|parcel| parcel.write(&self.0, out))?,
            Step::Batch(parcels) => {
                write_array(parcels, &self.0, out)?;
                out.push(b'\n');
            }
            Step::Heartbeat => out.push(b'\n'),
            Step::Reselected(_) | Step::End => {}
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

/// Appends a batch as one JSON array on one line, which is its form on every transport.
pub fn write_array(parcels: &[Parcel], encoding: &Encoding, out: &mut Vec<u8>) -> Result<(), InvalidOption> {
    let encoding = encoding.with_layout(&ELEMENT);
    for (index, parcel) in parcels.iter().enumerate() {
        out.push(if index == 0 { b'[' } else { b',' });
        parcel.write(&encoding, out)?;
    }
    out.push(b']');
    Ok(())
}

fn write_element(event: &Received<'_>, encoding: &Encoding, token: Option<&str>, out: &mut Vec<u8>) {
    match encoding.format() {
        Format::CloudEvents => encoding.write_structured(event, token, out),
        Format::Raw => event.write_raw_json(out),
    }
}
