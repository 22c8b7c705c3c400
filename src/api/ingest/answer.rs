//! The response to a POST, and the rules for its status.

use ::http::header::ACCEPT_ENCODING;
use ::http::{HeaderValue, StatusCode};

use super::content::CODINGS;
use crate::api::{ApiError, Call};
use crate::engine::publish::{Ingested, Place, PublishPlan, Reason, Rejection, Tally, publish_one};
use crate::http::{Responder, ResponseStream};

const NDJSON: &str = "application/x-ndjson";

pub struct Answer<'a> {
    call: &'a Call,
    responder: Responder,
}

impl<'a> Answer<'a> {
    pub fn new(call: &'a Call, responder: Responder) -> Self {
        Self { call, responder }
    }

    /// Nothing of the request is published.
    pub async fn refuse(self, error: ApiError) {
        self.call.traffic().refused();
        // How many events it has is never learnt, but an outage must show among the failures.
        if error.status() == StatusCode::SERVICE_UNAVAILABLE {
            self.call.traffic().failed(1);
        }
        error.send(self.responder).await;
    }

    /// RFC 9110, 12.5.3: the header tells this 415 from one for the media type.
    pub async fn refuse_coding(mut self, error: ApiError) {
        self.responder.headers().insert(ACCEPT_ENCODING, HeaderValue::from_static(CODINGS));
        self.refuse(error).await;
    }

    /// The request as a whole is no event. The body is a result line, which is an error object too.
    pub async fn reject(self, rejection: Rejection, plan: &PublishPlan) {
        let mut result = Vec::new();
        let input = Ingested { event: Err(rejection), place: Place::default() };
        let tally = Box::pin(publish_one(self.call.link(), &plan.destination, input, false, &mut result)).await;
        self.call.traffic().answered(tally);
        self.send(status_of_one(tally), result, None).await;
    }

    /// All the results at once.
    pub async fn send(self, status: StatusCode, mut results: Vec<u8>, summary: Option<Tally>) {
        if let Some(summary) = summary {
            summary.write_summary(&mut results);
        }
        self.call.traffic().sent_bytes(results.len() as u64);
        self.responder.send(status, NDJSON, results.into()).await;
    }

    pub fn stream(mut self) -> ResponseStream {
        // Or nginx would hold the results back.
        self.responder.headers().insert("x-accel-buffering", HeaderValue::from_static("no"));
        self.responder.stream(StatusCode::OK, NDJSON)
    }
}

/// SDKs and webhook senders read only the status, so for one event it tells the outcome.
pub fn status_of_one(tally: Tally) -> StatusCode {
    match tally.rejection {
        Some(Reason::Invalid | Reason::BadOption) => StatusCode::BAD_REQUEST,
        Some(Reason::TooLarge) => StatusCode::PAYLOAD_TOO_LARGE,
        Some(Reason::Forbidden) => StatusCode::FORBIDDEN,
        None if tally.failed > 0 => StatusCode::BAD_GATEWAY,
        None => StatusCode::OK,
    }
}
