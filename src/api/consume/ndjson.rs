//! Events as lines of JSON.

use super::stream::{Dialect, Stream};
use crate::api::{ApiError, Call, Transport};
use crate::brokers::InvalidOption;
use crate::engine::{Encoding, Format, Layout, Parcel, Subscription};
use crate::event::Received;
use crate::http::Responder;

static NDJSON: Dialect = Dialect {
    content_type: "application/x-ndjson",
    layout: &LINE,
    heartbeat: b"\n",
    write_batch: |parcels, encoding, out| {
        write_array(parcels, encoding, out)?;
        out.push(b'\n');
        Ok(())
    },
    write_fault: |error, out| {
        out.extend(error.json());
        out.push(b'\n');
    },
};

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
        let subscription = Subscription::open(call.link(), &plan, plan.positions).await.map_err(ApiError::consuming)?;
        if plan.positions {
            subscription.start_token()?;
        }
        Ok::<_, ApiError>((plan, subscription))
    };
    match subscribed.await {
        Ok((plan, subscription)) => Some(Stream::new(&NDJSON, call, &plan, subscription, responder)),
        Err(error) => {
            error.send(responder).await;
            None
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
