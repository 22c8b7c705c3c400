//! The body of a response as a sink, which is all that NDJSON and SSE have in common.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use ::http::StatusCode;
use ::http::header::{CACHE_CONTROL, HeaderValue};
use monoio::time::{Sleep, sleep, timeout};

use super::inbox::{CommandQueue, PostedCommand};
use super::write::PendingWrite;
use crate::api::record::Outflow;
use crate::api::{ApiError, Call, Ending, Grant};
use crate::brokers::{BrokerError, InvalidOption};
use crate::engine::{AckMode, ConsumePlan, Control, Format, Output, Report, Sink, Step, Subscription};
use crate::http::{Departure, Responder, ResponseStream};

/// How long a client that is being sent away has to take the last bytes.
pub const FAREWELL: Duration = Duration::from_secs(2);

/// What differs between the two.
pub trait Dialect {
    fn content_type(&self) -> &'static str;

    fn write_step(&mut self, step: &Step, out: &mut Output) -> Result<(), InvalidOption>;

    /// Appends what follows the last step, with the fault if the client is to be told of one.
    fn write_end(&mut self, fault: Option<&ApiError>, out: &mut Vec<u8>);
}

/// Boxed, since a future holds its arguments twice.
pub struct Stream<D>(Box<(StreamState<D>, Subscription)>);

struct StreamState<D> {
    response: ResponseStream,
    departure: Departure,
    dialect: D,
    format: Format,
    /// With the number of events in it.
    writing: Option<(PendingWrite, u64)>,
    outflow: Outflow,
    /// Why the gateway ends the stream, and until when the client may acknowledge, or the write under way go on.
    ended: Option<(Ending, Pin<Box<Sleep>>)>,
    /// The client acknowledges, and its time for that is not over.
    may_acknowledge: bool,
    inbox: Option<Box<CommandQueue>>,
    grant: Grant,
}

struct StreamSink<'a, D, F> {
    body: &'a mut StreamState<D>,
    ending: Pin<&'a mut F>,
}

enum Stop {
    Fault(Box<ApiError>),
    /// Nothing more can be written.
    Gone,
}

impl<D: Dialect> Stream<D> {
    pub fn new(
        dialect: D,
        call: Call,
        plan: &ConsumePlan,
        subscription: Subscription,
        mut responder: Responder,
    ) -> Self {
        let grant = call.into_grant();
        let inbox = plan.commands.then(|| Box::new(CommandQueue::open(&grant)));
        let headers = responder.headers();
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
        inbox.as_ref().inspect(|inbox| inbox.announce(headers));
        let response = responder.stream(StatusCode::OK, dialect.content_type());
        if plan.acks == AckMode::AfterWrite {
            response.keep_little_unsent();
        }
        let (departure, writing) = (response.departure(), Some((PendingWrite::new(Output::default()), 0)));
        let body = StreamState {
            response,
            departure,
            dialect,
            format: plan.format,
            writing,
            outflow: grant.outflow(),
            ended: None,
            may_acknowledge: plan.retry.is_some(),
            inbox,
            grant,
        };
        Self(Box::new((body, subscription)))
    }

    pub fn subscription_id(&self) -> Option<&str> {
        self.0.0.inbox.as_deref().map(CommandQueue::id)
    }

    /// Sets what goes out with the head.
    pub fn open_with(&mut self, opening: Vec<u8>) {
        self.0.0.writing = Some((PendingWrite::new(opening.into()), 0));
    }

    pub async fn run(mut self) {
        let (body, subscription) = &mut *self.0;
        let _counted = body.grant.traffic().subscription();
        let ending = pin!(body.grant.ending());
        let delivered = subscription.deliver(&mut StreamSink { body, ending }).await;
        Box::pin(self.end(delivered)).await;
    }

    async fn end(self, delivered: Result<(), Stop>) {
        let (StreamState { mut response, mut dialect, format, inbox, writing, ended, grant, .. }, mut subscription) =
            *self.0;
        drop((inbox, writing));
        let delivered = delivered.and(ended.map_or(Ok(()), |(reason, _)| Err(Stop::fault(reason))));
        let (mut last, unacknowledged) = (Vec::new(), subscription.unacknowledged());
        let fault = match (delivered, subscription.close().await) {
            (Err(Stop::Gone), _) => return,
            (Ok(()), Ok(())) => {
                dialect.write_end(None, &mut last);
                return drop(response.finish(last).await);
            }
            (Ok(()), Err(error)) => ApiError::consuming(error),
            (Err(Stop::Fault(fault)), _) => *fault,
        };
        grant.note_end(&fault);
        let fault = fault.with_unacknowledged(unacknowledged);
        // Raw data may look like anything, so there only the missing final chunk tells of the fault.
        dialect.write_end((format != Format::Raw).then_some(&fault), &mut last);
        if !last.is_empty() {
            // A client that is ended for being slow needs time to reach the reason.
            let patience = if fault.code() == "slow_consumer" { 30 * FAREWELL } else { FAREWELL };
            let _ = timeout(patience, response.write(last)).await;
        }
    }
}

impl<D: Dialect, F: Future<Output = Ending>> Sink for StreamSink<'_, D, F> {
    type Stop = Stop;
    type Command = PostedCommand;

    fn send(&mut self, step: Step) -> Result<(), Stop> {
        let mut output = Output::default();
        self.body.dialect.write_step(&step, &mut output).map_err(Stop::fault)?;
        self.body.writing = Some((PendingWrite::new(output), step.events() as u64));
        Ok(())
    }

    fn is_busy(&self) -> bool {
        self.body.writing.is_some()
    }

    fn report(&mut self) -> impl Future<Output = Result<Report<PostedCommand>, Stop>> {
        poll_fn(|context| self.poll_report(context))
    }

    async fn obey(&mut self, posted: PostedCommand, control: Option<&mut Control>) -> Result<(), Stop> {
        posted.answer(control, &self.body.grant).await;
        Ok(())
    }
}

impl<D: Dialect, F: Future<Output = Ending>> StreamSink<'_, D, F> {
    fn poll_report(&mut self, context: &mut Context<'_>) -> Poll<Result<Report<PostedCommand>, Stop>> {
        let StreamState { response, departure, writing, outflow, ended, may_acknowledge, inbox, grant, .. } =
            &mut *self.body;
        if let Some((write, events)) = writing {
            if let Poll::Ready(written) = write.poll(context, |context, output| response.poll_write(context, output)) {
                outflow.wrote(*events, written.map_err(|_| Stop::Gone)?);
                *writing = None;
                return Poll::Ready(Ok(Report::Delivered));
            }
        } else if (ended.is_none() || *may_acknowledge) && Pin::new(departure).poll(context).is_ready() {
            return Poll::Ready(Err(Stop::Gone));
        }
        if ended.is_none()
            && let Poll::Ready(reason) = self.ending.as_mut().poll(context)
        {
            let grace = grant.grace(reason).filter(|_| *may_acknowledge);
            (*ended, *may_acknowledge) = (Some((reason, Box::pin(sleep(grace.unwrap_or(FAREWELL))))), grace.is_some());
            if *may_acknowledge {
                return Poll::Ready(Ok(Report::WindDown));
            }
        }
        if let Some((_, grace)) = ended.as_mut().filter(|_| *may_acknowledge)
            && grace.as_mut().poll(context).is_ready()
        {
            (*grace, *may_acknowledge) = (Box::pin(sleep(FAREWELL)), false);
        }
        match (ended.as_mut().filter(|_| !*may_acknowledge), inbox) {
            (Some((reason, _)), _) if writing.is_none() => Poll::Ready(Err(Stop::fault(*reason))),
            (Some((_, farewell)), _) => farewell.as_mut().poll(context).map(|()| Err(Stop::Gone)),
            (None, Some(inbox)) => Poll::Ready(Ok(Report::Command(ready!(inbox.poll_receive(context))))),
            (None, None) => Poll::Pending,
        }
    }
}

impl Stop {
    fn fault(error: impl Into<ApiError>) -> Self {
        Self::Fault(Box::new(error.into()))
    }
}

impl From<BrokerError> for Stop {
    fn from(error: BrokerError) -> Self {
        Self::fault(ApiError::consuming(error))
    }
}
