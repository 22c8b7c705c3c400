//! Many events in one request: reading, publishing and answering all go on at once.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use monoio::time::{sleep, timeout};

use super::answer::Answer;
use super::backlog::Backlog;
use super::source::Source;
use crate::api::{ApiError, Call, Ending};
use crate::engine::budget::Holding;
use crate::engine::publish::{Pipeline, PublishPlan, Tally};
use crate::event::json::ObjectWriter;
use crate::http::ResponseStream;

/// How long a client that has sent everything may take over one write of results.
const READ_PATIENCE: Duration = Duration::from_secs(300);
/// Invalid input never waits for a broker, so the shard's other connections get a turn this often.
const FAILURES_PER_TURN: u64 = 8192;

pub async fn serve(call: &Call, plan: &PublishPlan, source: Source<'_>, answer: Answer<'_>, holds_results: bool) {
    let mut upload = Upload {
        call,
        holds_results,
        errors_only: plan.errors_only,
        source,
        is_drained: false,
        fault: None,
        pipeline: Pipeline::new(Rc::clone(call.link()), plan.errors_only),
        tally: Tally::default(),
        failures_this_turn: 0,
        backlog: Backlog::new(call.link().connection().limits().max_unread_results),
        unread: Holding::default(),
        output: Output::Unbegun(answer),
    };
    let mut ending = pin!(call.ending());
    while upload.take_inputs() {
        upload.write_backlog();
        upload.wait(ending.as_mut()).await;
    }
    upload.finish().await;
}

struct Upload<'a> {
    call: &'a Call,
    /// No result leaves before the body has arrived, because nginx sends no more of it once it sees a response.
    holds_results: bool,
    errors_only: bool,
    source: Source<'a>,
    /// All that has arrived is in the pipeline, or answered.
    is_drained: bool,
    /// Why no more input is taken.
    fault: Option<ApiError>,
    pipeline: Pipeline,
    tally: Tally,
    failures_this_turn: u64,
    backlog: Backlog,
    unread: Holding,
    output: Output<'a>,
}

enum Output<'a> {
    /// The head waits for the first result, so that a short request gets its answer in one write.
    Unbegun(Answer<'a>),
    Idle(ResponseStream),
    Writing(LocalBoxFuture<'static, io::Result<ResponseStream>>),
    /// The client has left. What it had sent whole is published all the same.
    Gone,
}

impl Upload<'_> {
    /// Fills the pipeline, and says whether there is more to wait for.
    fn take_inputs(&mut self) -> bool {
        while self.fault.is_none() && !self.is_drained && !self.pipeline.is_full() {
            match self.source.next_input() {
                Some((destination, input)) => self.pipeline.push(destination, input),
                None => self.is_drained = true,
            }
        }
        self.expects_input() || !self.pipeline.is_idle()
    }

    fn expects_input(&self) -> bool {
        self.fault.is_none() && !(self.is_drained && self.source.has_arrived())
    }

    async fn wait(&mut self, ending: Pin<&mut impl Future<Output = Ending>>) {
        let is_arriving = self.fault.is_none() && !self.source.has_arrived();
        let mut lines = Vec::new();
        // The body comes first: results hand over a batch, which should wait while there is more to read.
        tokio::select! {
            biased;
            received = self.source.receive(), if is_arriving && self.is_drained => {
                self.is_drained = false;
                self.fault = received.err();
            }
            ending = ending, if is_arriving => self.fault = Some(ending.into()),
            () = self.output.written() => {}
            tally = self.pipeline.results(&mut lines) => self.record(tally, lines).await,
        }
    }

    async fn record(&mut self, tally: Tally, lines: Vec<u8>) {
        self.tally += tally;
        self.call.traffic().answered(tally);
        if let Some(latency) = self.pipeline.take_latency() {
            self.call.traffic().publish_latency(latency);
        }
        // Judged before these lines join it: the client has had no chance to read them.
        if let Err(fault) = self.check_backlog()
            && self.expects_input()
        {
            self.fault = Some(fault);
        }
        if !matches!(self.output, Output::Gone) {
            self.backlog.push(lines, if self.errors_only { tally.failed } else { tally.total() });
        }
        self.failures_this_turn += tally.failed;
        if self.failures_this_turn >= FAILURES_PER_TURN {
            self.failures_this_turn = 0;
            sleep(Duration::ZERO).await;
        }
    }

    fn check_backlog(&mut self) -> Result<(), ApiError> {
        self.unread.set(self.backlog.bytes())?;
        if self.backlog.is_overfull() {
            return Err(ApiError::too_large(
                "too many results are unread (the limit `max_unread_results`): read them while sending, or pass \
                 results=errors",
            ));
        }
        Ok(())
    }

    fn write_backlog(&mut self) {
        if self.backlog.is_empty() || self.source.is_status_open() || (self.holds_results && self.expects_input()) {
            return;
        }
        let mut stream = match std::mem::replace(&mut self.output, Output::Gone) {
            Output::Unbegun(answer) => answer.stream(),
            Output::Idle(stream) => stream,
            busy_or_gone => return self.output = busy_or_gone,
        };
        let lines = self.backlog.pop();
        self.call.traffic().sent_bytes(lines.len() as u64);
        self.output = Output::Writing(async move { stream.write(lines).await.map(|()| stream) }.boxed_local());
    }

    async fn finish(mut self) {
        if let Output::Unbegun(answer) = self.output {
            match self.fault {
                Some(fault) if self.source.inputs() == 0 => return answer.refuse(fault).await,
                None if self.backlog.is_one_write() => {
                    let summary = self.errors_only.then_some(self.tally);
                    return answer.send(self.source.status(self.tally), self.backlog.pop(), summary).await;
                }
                _ => self.output = Output::Unbegun(answer),
            }
        }
        self.backlog.push(self.last_lines(), 0);
        let Self { call, mut source, mut backlog, output, .. } = self;
        let discard = async {
            source.discard().await;
            std::future::pending().await
        };
        // An error means that the client has left, and there is nobody to tell.
        let _: io::Result<()> = tokio::select! {
            biased;
            written = output.finish(call, &mut backlog) => written,
            never = discard => never,
        };
    }

    fn last_lines(&self) -> Vec<u8> {
        let mut lines = Vec::new();
        if self.errors_only {
            self.tally.write_summary(&mut lines);
        }
        if let Some(fault) = &self.fault {
            let mut line = ObjectWriter::new(&mut lines);
            line.json("published", "false");
            line.text("error", fault.code());
            let taken = self.source.inputs();
            line.text("error_description", &format!("{fault}; events taken from this request: {taken}"));
            let next = self.source.next_place();
            if let Some(number) = next.line {
                line.json("line", itoa::Buffer::new().format(number.get()));
            }
            if let Some(index) = next.index {
                line.json("index", itoa::Buffer::new().format(index));
            }
            line.end();
            lines.push(b'\n');
        }
        lines
    }
}

impl Output<'_> {
    /// Resolves when a write ends, and is pending for ever if none is under way. Cancel-safe.
    async fn written(&mut self) {
        poll_fn(|context| {
            let Self::Writing(write) = self else { return Poll::Pending };
            *self = ready!(write.poll_unpin(context)).map_or(Self::Gone, Self::Idle);
            Poll::Ready(())
        })
        .await
    }

    async fn finish(self, call: &Call, backlog: &mut Backlog) -> io::Result<()> {
        let mut stream = match self {
            Self::Unbegun(answer) => answer.stream(),
            Self::Idle(stream) => stream,
            Self::Writing(write) => timeout(READ_PATIENCE, write).await??,
            Self::Gone => return Ok(()),
        };
        loop {
            let lines = backlog.pop();
            call.traffic().sent_bytes(lines.len() as u64);
            if backlog.is_empty() {
                return timeout(READ_PATIENCE, stream.finish(lines)).await?;
            }
            timeout(READ_PATIENCE, stream.write(lines)).await??;
        }
    }
}
