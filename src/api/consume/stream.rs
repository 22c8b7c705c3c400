//! A subscription as the body of a response, which is all that NDJSON and SSE have in common.

use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use ::http::StatusCode;
use ::http::header::{CACHE_CONTROL, HeaderValue};

use super::inbox::{Inbox, Posted};
use crate::api::{ApiError, Call, Grant};
use crate::brokers::InvalidOption;
use crate::engine::{AckMode, ConsumePlan, Format, Step, Subscription, budget};
use crate::http::{Responder, ResponseStream};

/// How long a client that is being sent away has to take the last bytes.
pub const FAREWELL: Duration = Duration::from_secs(2);

/// What differs between the two.
pub trait Dialect {
    fn content_type(&self) -> &'static str;

    fn write_step(&mut self, step: &Step, out: &mut Vec<u8>) -> Result<(), InvalidOption>;

    /// Appends what follows the last step, with the fault if the client is to be told of one.
    fn write_end(&mut self, fault: Option<&ApiError>, out: &mut Vec<u8>);
}

pub struct Stream {
    response: ResponseStream,
    opening: Vec<u8>,
    supply: Box<Supply>,
}

/// All but the response, so that it can be tended while a write waits.
struct Supply {
    dialect: Box<dyn Dialect>,
    format: Format,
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
        dialect: Box<dyn Dialect>,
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
        let response = responder.stream(StatusCode::OK, dialect.content_type());
        if plan.acks == AckMode::AfterWrite {
            response.keep_little_unsent();
        }
        let supply = Supply { dialect, format: plan.format, subscription, inbox, grant };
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
        let Supply { mut dialect, format, subscription, inbox, .. } = *supply;
        drop(inbox);
        let mut last = Vec::new();
        let fault = match (stop, subscription.close().await) {
            (Stop::Gone, _) => return,
            (Stop::AsAsked, Ok(())) => {
                dialect.write_end(None, &mut last);
                return drop(response.finish(last).await);
            }
            (Stop::AsAsked, Err(error)) => ApiError::consuming(error),
            (Stop::Fault(fault), _) => *fault,
        };
        // Raw data may look like anything, so there only the missing final chunk tells of the fault.
        dialect.write_end((format != Format::Raw).then_some(&fault), &mut last);
        if !last.is_empty() {
            // A client that is ended for being slow needs time to reach the reason.
            let patience = if fault.code() == "slow_consumer" { 30 * FAREWELL } else { FAREWELL };
            let _ = monoio::time::timeout(patience, response.write(last)).await;
        }
    }
}

impl Supply {
    /// The bytes of a step, and the number of events in them.
    fn encode(&mut self, step: Step) -> Result<(Vec<u8>, u64), Stop> {
        let events = match &step {
            Step::Events(parcels) | Step::Batch(parcels) => parcels.len(),
            Step::Heartbeat | Step::Reselected(_) => 0,
            Step::End => return Err(Stop::AsAsked),
        };
        let mut out = Vec::with_capacity(step.size_hint());
        self.dialect.write_step(&step, &mut out).map_err(Stop::fault)?;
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
