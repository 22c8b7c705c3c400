//! What is learnt of one call while it runs, for the access log, the metrics and its span.

mod entry;
mod failures;
mod line;
mod outflow;
pub mod queue;
mod request_id;
mod span;

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use ::http::uri::PathAndQuery;
use ::http::{HeaderMap, Method, StatusCode};

pub use self::outflow::Outflow;
use self::request_id::RequestId;
use self::span::CallSpan;
use super::{RouteTraffic, Traffic};
use crate::brokers::{Destination, Interest};
use crate::http::{Observer, Request, Responder};

/// What follows it in a path is a subscription's id, which may be all that a command needs.
const COMMANDS: &str = "/subscriptions/";

static SETTINGS: OnceLock<LogSettings> = OnceLock::new();

#[derive(Clone, Copy)]
pub struct LogSettings {
    /// Every call gets a line, and not only those that fail.
    pub access_log: bool,
    pub json: bool,
}

/// The call is logged when the last holder drops it.
pub struct CallRecord {
    id: RequestId,
    shard: usize,
    began: Instant,
    peer: SocketAddr,
    method: Method,
    target: RefCell<Target>,
    caller: OnceCell<Box<str>>,
    status: Cell<Option<StatusCode>>,
    traffic: Traffic,
    span: Option<Box<CallSpan>>,
}

/// What the call is about, as far as that is known.
enum Target {
    /// No route has it.
    Path(PathAndQuery),
    /// A route's path is not kept: it may be a webhook's secret, and it holds on to the read buffer.
    Route,
    Destination(Arc<Destination>),
    Subscription(Box<Subscribed>),
}

struct Subscribed {
    topics: Box<str>,
    group: Option<Box<str>>,
}

pub fn configure(settings: LogSettings) {
    let _ = SETTINGS.set(settings);
}

impl CallRecord {
    pub fn begin(shard: usize, request: &Request, responder: &mut Responder) -> Rc<Self> {
        let head = &request.head;
        let record = Rc::new(Self {
            id: RequestId::of(&head.headers),
            shard,
            began: Instant::now(),
            peer: request.peer,
            method: head.method.clone(),
            target: RefCell::new(head.uri.path_and_query().cloned().map_or(Target::Route, Target::Path)),
            caller: OnceCell::new(),
            status: Cell::new(None),
            traffic: Traffic::default(),
            span: CallSpan::prepare(head),
        });
        responder.observe(Rc::clone(&record) as Rc<dyn Observer>);
        record
    }

    pub fn of(responder: &Responder) -> Option<Rc<Self>> {
        (responder.observer()? as Rc<dyn Any>).downcast().ok()
    }

    /// Only the first counts.
    pub fn note_route(&self, traffic: &RouteTraffic) {
        let Some(route) = self.traffic.count_towards(traffic, self.shard) else { return };
        self.target.replace(Target::Route);
        if let Some(span) = &self.span {
            span.start(route);
        }
    }

    /// On a route, `describe` is called only if the call will be logged, as far as that is known by now.
    pub fn note_caller(&self, describe: impl FnOnce() -> String) {
        if has_access_log() || self.traffic.has_fault() || self.traffic.route().is_none() {
            self.name_caller(describe);
        }
    }

    /// For a caller who is about to be refused.
    pub fn name_caller(&self, describe: impl FnOnce() -> String) {
        self.caller.get_or_init(|| describe().into());
    }

    /// The error that the caller is answered with.
    pub fn note_error(&self, code: &str, description: &str) {
        self.traffic.note_refusal(code, description);
    }

    pub fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    pub(super) fn note_destination(&self, destination: &Arc<Destination>) {
        self.target.replace(Target::Destination(Arc::clone(destination)));
    }

    pub(super) fn note_interest(&self, interest: &Interest) {
        let patterns = interest.selection.patterns.iter().map(|pattern| pattern.as_str());
        let topics = Vec::from_iter(interest.selection.topics.iter().map(String::as_str).chain(patterns)).join(",");
        self.note_source(&topics, interest.group_or_queue());
    }

    pub(super) fn note_source(&self, topics: &str, group: Option<&str>) {
        let subscribed = Subscribed { topics: line::clip(topics).into(), group: group.map(|it| line::clip(it).into()) };
        self.target.replace(Target::Subscription(Box::new(subscribed)));
    }

    /// If the call's span is sampled, it takes the caller's place in the request's trace headers.
    pub(super) fn continue_trace(&self, headers: &mut HeaderMap) {
        if let Some(span) = &self.span {
            span.inject(headers);
        }
    }
}

impl Observer for CallRecord {
    fn request_id(&self) -> &[u8] {
        self.id.as_bytes()
    }

    fn note_status(&self, status: StatusCode) {
        self.status.set(Some(status));
        self.traffic.responded(status);
    }
}

impl Drop for CallRecord {
    fn drop(&mut self) {
        if let Some(span) = self.span.as_deref() {
            span.end(self);
        }
        entry::log(self);
    }
}

impl Target {
    fn topic(&self) -> Option<&str> {
        match self {
            Self::Path(_) | Self::Route => None,
            Self::Destination(to) => to.topic.as_deref().or(to.options.text("queue")).or(to.options.text("exchange")),
            Self::Subscription(subscribed) => Some(&*subscribed.topics).filter(|topics| !topics.is_empty()),
        }
    }
}

fn has_access_log() -> bool {
    SETTINGS.get().is_some_and(|settings| settings.access_log)
}
