//! A subscription as the body of a response, which is all that NDJSON and SSE have in common.

use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use ::http::StatusCode;
use ::http::header::{CACHE_CONTROL, HeaderValue};

use super::inbox::{Inbox, Posted};
use crate::api::{ApiError, Call, Grant};
use crate::brokers::InvalidOption;
use crate::engine::{AckMode, ConsumePlan, Encoding, Format, Layout, Parcel, Step, Subscription, budget};
use crate::http::{Responder, ResponseStream};

/// How long a client that is being sent away has to take the last bytes.
pub const FAREWELL: Duration = Duration::from_secs(2);

/// What differs between the two.
pub struct Dialect {
    pub content_type: &'static str,
    pub layout: &'static Layout,
    pub heartbeat: &'static [u8],
    pub write_batch: WriteBatch,
    pub write_fault: fn(&ApiError, &mut Vec<u8>),
}

type WriteBatch = fn(&[Parcel], &Encoding, &mut Vec<u8>) -> Result<(), InvalidOption>;

pub struct Stream {
    response: ResponseStream,
    opening: Vec<u8>,
    supply: Box<Supply>,
}

/// All but the response, so that it can be tended while a write waits.
struct Supply {
    dialect: &'static Dialect,
    encoding: Encoding,
    subscription: Subscription,
    inbox: Option<Box<Inbox>>,
    grant: Grant,
}

enum Stop {
    AsAsked,
    Fault(Box<ApiError>),
    /// Nothing more can be written.
    Gone,
}

impl Stream {
    pub fn new(
        dialect: &'static Dialect,
        call: Call,
        plan: &ConsumePlan,
        subscription: Subscription,
        mut responder: Responder,
    ) -> Self {
        let grant = call.into_grant();
        let inbox = plan.commands.then(|| Box::new(Inbox::open(&grant)));
        let headers = responder.headers();
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
        inbox.as_ref().inspect(|inbox| inbox.announce(headers));
        let response = responder.stream(StatusCode::OK, dialect.content_type);
        if plan.acks == AckMode::AfterWrite {
            response.keep_little_unsent();
        }
        let supply = Supply { dialect, encoding: Encoding::new(dialect.layout, plan), subscription, inbox, grant };
        Self { response, opening: Vec::new(), supply: Box::new(supply) }
    }

    pub fn subscription_id(&self) -> Option<&str> {
        self.supply.inbox.as_deref().map(Inbox::id)
    }

    /// Sets what goes out with the head.
    pub fn open_with(&mut self, opening: Vec<u8>) {
        self.opening = opening;
    }

    pub async fn run(mut self) {
        let _counted = self.supply.grant.traffic().subscription();
        let stop = self.pour().await;
        Box::pin(self.end(stop)).await;
    }

    async fn pour(&mut self) -> Stop {
        let Self { response, opening, supply } = self;
        let mut departure = response.departure();
        let mut ending = pin!(supply.grant.ending());
        let (mut bytes, mut events) = (std::mem::take(opening), 0);
        loop {
            let sent_bytes = bytes.len() as u64;
            let ended = {
                let mut write = pin!(response.write(bytes));
                let mut reclaimed = pin!(boxed_once_polled(budget::reclaims));
                let mut ended = None;
                let written = loop {
                    tokio::select! {
                        biased;
                        written = &mut write => break written.is_ok(),
                        reason = &mut ending => {
                            ended = Some(reason);
                            break matches!(Box::pin(monoio::time::timeout(FAREWELL, write)).await, Ok(Ok(())));
                        }
                        posted = receive(&mut supply.inbox) => supply.obey(posted).await,
                        never = boxed_once_polled(|| supply.subscription.tend()) => match never {},
                        () = &mut reclaimed => break false,
                    }
                };
                if !written {
                    return Stop::Gone;
                }
                ended
            };
            supply.subscription.written();
            supply.grant.traffic().delivered(events);
            supply.grant.traffic().sent_bytes(sent_bytes);
            if let Some(reason) = ended {
                return Stop::fault(reason);
            }
            let step = loop {
                tokio::select! {
                    biased;
                    () = &mut departure => return Stop::Gone,
                    reason = &mut ending => return Stop::fault(reason),
                    posted = receive(&mut supply.inbox) => supply.obey(posted).await,
                    step = supply.subscription.next_step() => break step,
                }
            };
            (bytes, events) = match step
                .map_err(|error| Stop::fault(ApiError::consuming(error)))
                .and_then(|step| supply.encode(step))
            {
                Ok(encoded) => encoded,
                Err(stop) => return stop,
            };
        }
    }

    async fn end(self, stop: Stop) {
        let Self { mut response, supply, .. } = self;
        let Supply { dialect, encoding, subscription, inbox, .. } = *supply;
        drop(inbox);
        let fault = match (stop, subscription.close().await) {
            (Stop::Gone, _) => return,
            (Stop::AsAsked, Ok(())) => return drop(response.finish(Vec::new()).await),
            (Stop::AsAsked, Err(error)) => ApiError::consuming(error),
            (Stop::Fault(fault), _) => *fault,
        };
        if encoding.format() != Format::Raw {
            let mut last = Vec::new();
            (dialect.write_fault)(&fault, &mut last);
            // A client that is ended for being slow needs time to reach the reason.
            let patience = if fault.code() == "slow_consumer" { 30 * FAREWELL } else { FAREWELL };
            let _ = monoio::time::timeout(patience, response.write(last)).await;
        }
    }
}

impl Supply {
    /// The bytes of a step, and the number of events in them.
    fn encode(&self, step: Step) -> Result<(Vec<u8>, u64), Stop> {
        let mut out = Vec::with_capacity(step.size_hint());
        let events = match step {
            Step::Events(parcels) => {
                parcels.iter().try_for_each(|parcel| parcel.write(&self.encoding, &mut out)).map_err(Stop::fault)?;
                parcels.len()
            }
            Step::Batch(parcels) => {
                (self.dialect.write_batch)(&parcels, &self.encoding, &mut out).map_err(Stop::fault)?;
                parcels.len()
            }
            Step::Heartbeat => return Ok((self.dialect.heartbeat.to_vec(), 0)),
            Step::End => return Err(Stop::AsAsked),
        };
        Ok((out, events as u64))
    }

    fn obey(&mut self, posted: Posted) -> impl Future<Output = ()> {
        Box::pin(async move { posted.answer(&mut self.subscription, &self.grant).await })
    }
}

impl Stop {
    fn fault(error: impl Into<ApiError>) -> Self {
        Self::Fault(Box::new(error.into()))
    }
}

/// A timer takes 700 bytes, and most writes end at once, so idle streams carry none for them.
async fn boxed_once_polled<F: Future>(make: impl FnOnce() -> F) -> F::Output {
    Box::pin(make()).await
}

async fn receive(inbox: &mut Option<Box<Inbox>>) -> Posted {
    match inbox {
        Some(inbox) => inbox.receive().await,
        None => pending().await,
    }
}
