//! Every POST to a route.
//!
//! A body is decompressed ([`content`]), cut into documents ([`lines`]) and those into events
//! ([`reader`]). One event is answered here; many go through [`upload`] or [`transaction`].

mod answer;
mod attributes;
mod backlog;
mod content;
mod decompress;
mod envelope;
mod first_line;
mod form;
mod lines;
mod piped;
mod reader;
mod source;
#[cfg(test)]
mod splitting_tests;
mod transaction;
mod upload;

use std::time::Instant;

use ::http::Version;
use ::http::request::Parts;

use self::answer::Answer;
use self::content::Content;
use self::form::{Form, Framing, Kind};
use self::reader::Reader;
use self::source::Source;
use super::{ApiError, Call};
use crate::engine::publish::{Ingested, PublishPlan, Staged, publish_one};
use crate::http::{Request, Responder};

pub async fn serve(call: Call, request: Request, responder: Responder) {
    let Request { head, body, .. } = request;
    let answer = Answer::new(&call, responder);
    let mut content = match Content::new(&head.headers, body, call.traffic()) {
        Ok(content) => content,
        Err(error) => return answer.refuse_coding(error).await,
    };
    match plan(&call, &head, &mut content).await {
        Ok(plan) => publish(&call, &plan, &head, content, answer).await,
        Err(error) => answer.refuse(error).await,
    }
}

async fn plan(call: &Call, head: &Parts, content: &mut Content<'_>) -> Result<PublishPlan, ApiError> {
    form::refuse_foreign_list(&head.headers)?;
    let plan = match call.publish_plan(&[]) {
        Err(error) if Kind::of(&head.headers) == Kind::Envelope => {
            Box::pin(envelope::plan_from_body(call, content, error)).await?
        }
        plan => plan?,
    };
    call.link().require_connected().map_err(ApiError::publishing)?;
    Ok(plan)
}

async fn publish(call: &Call, plan: &PublishPlan, head: &Parts, mut content: Content<'_>, answer: Answer<'_>) {
    let mut form = match Form::of(&head.headers, content.is_chunked(), plan.lines) {
        Ok(form) => form,
        Err(error) => return answer.reject(error.into(), plan).await,
    };
    if form.framing == Framing::LikelyLines {
        match Box::pin(starts_lines(call, &form, &mut content)).await {
            Ok(true) => {}
            Ok(false) => form.framing = Framing::Whole,
            Err(error) => return answer.refuse(error).await,
        }
    }
    let holds_results = !content.is_chunked() && is_proxied(head);
    let mut reader = Reader::new(call, plan, &form);
    let source = if form.framing != Framing::Whole {
        Source::of_lines(content, reader)
    } else {
        let opened = match content.read_whole(reader.max_document_bytes()).await {
            Ok(Some(document)) => match reader.open(document, None) {
                None => reader.surveyed().await,
                input => input,
            },
            Ok(None) => return answer.reject(reader.too_large(), plan).await,
            Err(error) => return answer.refuse(error).await,
        };
        match opened {
            Some(input) => return single(call, plan, &reader, input, answer).await,
            None => Source::of_elements(content, reader),
        }
    };
    // Boxed, so that the many requests of one event do not carry an upload's state.
    if plan.transaction {
        Box::pin(transaction::serve(call, plan, source, answer)).await;
    } else {
        Box::pin(upload::serve(call, plan, source, answer, holds_results)).await;
    }
}

/// A stream may be idle for long before its first line, and must not hold up a drain meanwhile.
async fn starts_lines(call: &Call, form: &Form<'_>, content: &mut Content<'_>) -> Result<bool, ApiError> {
    let max_bytes = form.kind.max_document_bytes(call.link().connection().limits());
    tokio::select! {
        biased;
        is_lines = first_line::starts_lines(content, form.claims_json(), max_bytes) => is_lines,
        ending = call.ending() => Err(ending.into()),
    }
}

/// nginx speaks HTTP/1.0 unless told otherwise.
fn is_proxied(head: &Parts) -> bool {
    head.version == Version::HTTP_10
        || ["x-forwarded-for", "forwarded", "via"].iter().any(|name| head.headers.contains_key(*name))
}

async fn single(call: &Call, plan: &PublishPlan, reader: &Reader<'_>, input: Ingested, answer: Answer<'_>) {
    let is_sent = input.event.is_ok();
    let (mut results, began) = (Vec::new(), Instant::now());
    let tally = if plan.transaction {
        let mut staged = Staged::new(plan.errors_only);
        staged.push(reader.destination(), input);
        Box::pin(staged.commit(call.link(), &mut results)).await
    } else {
        publish_one(call.link(), reader.destination(), input, plan.errors_only, &mut results).await
    };
    if is_sent {
        call.traffic().publish_latency(began.elapsed());
    }
    call.traffic().answered(tally);
    answer.send(answer::status_of_one(tally), results, plan.errors_only.then_some(tally)).await;
}
