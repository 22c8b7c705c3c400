//! One authorised request on one route, as publishing and consuming see it.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use ::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use uuid::Uuid;

use super::access::{Caller, Principal, Rights, WebhookSigner};
use super::options::{GivenOptions, PlanKey, Resolver, StreamPlan};
use super::record::{CallRecord, Outflow};
use super::route::{Parameters, Variables};
use super::shard::{LocalRoute, Shard};
use super::site::StreamSlot;
use super::traffic::Blame;
use super::{ApiError, Traffic, Transport};
use crate::brokers::Selection;
use crate::engine::publish::PublishPlan;
use crate::engine::token::Reselection;
use crate::engine::{ConsumePlan, KeyStage, Link, ReplyPlan};

/// Of `drain_timeout_ms`, a stream keeps so much for telling its client and leaving its group.
const TIME_TO_LEAVE: Duration = Duration::from_secs(3);

pub struct Call {
    grant: Grant,
    given: GivenOptions,
    correlation_id: OnceCell<Box<Uuid>>,
    may_create_topics: bool,
}

/// What a long stream keeps of its call.
#[derive(Clone)]
pub struct Grant(Rc<Admission>);

/// Who was let in, and to what.
pub(super) struct Admission {
    pub shard: Rc<Shard>,
    pub local: Rc<LocalRoute>,
    /// Which of the route's paths was called.
    pub path: usize,
    pub parameters: Parameters,
    /// Those that the route's templates name.
    pub headers: Box<[(HeaderName, HeaderValue)]>,
    pub caller: Caller,
    pub rights: Rights,
    /// A stream's place among `max_subscriptions`.
    pub slot: Option<StreamSlot>,
    pub record: Rc<CallRecord>,
}

/// Why the gateway ends a stream that its client would have kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Draining,
    /// Or its issuer has withdrawn the key that signed it.
    TokenExpired,
    /// A reload changed the route or its connection.
    RouteChanged,
    /// A reload removed the route, or the caller's rights on it.
    AccessLost,
}

impl Call {
    pub(super) fn new(admission: Admission, given: GivenOptions) -> Self {
        admission.record.note_route(&admission.local.route.traffic);
        Self { grant: Grant(Rc::new(admission)), given, correlation_id: OnceCell::new(), may_create_topics: true }
    }

    /// For an operator's look, which must leave nothing behind, not even an empty topic.
    pub(super) fn creating_nothing(self) -> Self {
        Self { may_create_topics: false, ..self }
    }

    pub fn may_create_topics(&self) -> bool {
        self.may_create_topics
    }

    pub fn link(&self) -> &Rc<Link> {
        self.grant.link()
    }

    pub fn traffic(&self) -> &Traffic {
        self.grant.traffic()
    }

    pub fn ending(&self) -> impl Future<Output = Ending> + use<> {
        self.grant.ending()
    }

    /// Whose signature the body must have.
    pub fn claimed_signer(&self) -> Option<&Arc<WebhookSigner>> {
        if let Caller::Webhook(signer) = &self.grant.0.caller { Some(signer) } else { None }
    }

    pub fn has_data_templates(&self) -> bool {
        self.grant.0.local.route.senders.has_data_templates
    }

    pub fn publish_plan(&self) -> Result<Rc<PublishPlan>, ApiError> {
        let Admission { local, path, parameters, headers, caller, .. } = &*self.grant.0;
        let key = PlanKey { path: *path, parameters, given: &self.given, caller };
        let resolve = || self.grant.resolver(&self.given).publish_plan(&[]);
        // A header such as a delivery's id is new each time.
        let mut plan = if headers.is_empty() { local.plans.get_or_resolve(key, resolve)? } else { Rc::new(resolve()?) };
        if plan.reply.is_some() {
            self.correlate(Rc::make_mut(&mut plan))?;
        }
        self.grant.0.record.note_destination(&plan.destination);
        Ok(plan)
    }

    /// `extra` is an event's `vendor_metadata`, which lies over the caller's options under the same rules.
    /// `data` is its data for templates: valid JSON, or empty.
    pub fn event_plan(&self, extra: &[(String, String)], data: Option<&str>) -> Result<PublishPlan, ApiError> {
        let mut resolver = self.grant.resolver(&self.given);
        if let Variables::Of { data: own, .. } = &mut resolver.variables {
            *own = data;
        }
        let mut plan = resolver.publish_plan(extra)?;
        self.correlate(&mut plan).map(|()| plan)
    }

    pub fn stream_plan(&self, transport: Transport) -> Result<StreamPlan, ApiError> {
        let mut plan = self.grant.resolver(&self.given).stream_plan(transport, self.grant.0.rights)?;
        plan.publish.iter_mut().filter(|plan| plan.deduplicate).for_each(|plan| self.guard_repeats(plan, None));
        match (&plan.consume, &plan.publish) {
            (Some(consume), _) => self.grant.0.record.note_interest(&consume.interest),
            (None, Ok(publish)) => self.grant.0.record.note_destination(&publish.destination),
            (None, Err(_)) => {}
        }
        Ok(plan)
    }

    /// Has the call's events checked for repeats: by their ids under `deduplicate`, and else by the request's `key`.
    pub fn guard_repeats(&self, plan: &mut PublishPlan, key: Option<&[u8]>) {
        let (Admission { local, caller, .. }, connection) = (&*self.grant.0, self.link().connection().name());
        let principal = caller.principal();
        let caller = match &principal {
            Principal::Anonymous => [connection, "anonymous", "", ""],
            Principal::Key(name) => [connection, "key", name, ""],
            Principal::Webhook(name) => [connection, "signature", name, ""],
            Principal::Token { issuer, subject } => [connection, "token", issuer, subject],
        };
        let request = key.map(|key| [local.route.id.as_bytes(), key]);
        plan.stages.push(KeyStage::new(Arc::clone(&local.guard), caller, request, plan.deduplicate));
        plan.guard = Some(Arc::clone(&local.guard));
    }

    pub fn correlation_id(&self, reply: &ReplyPlan) -> Uuid {
        **self.correlation_id.get_or_init(|| Box::new(reply.correlation_id()))
    }

    /// Has events that take their trace from these headers of the request name the call's own span, if it has one.
    pub fn continue_trace(&self, headers: &mut HeaderMap) {
        self.grant.0.record.continue_trace(headers);
    }

    pub fn is_draining(&self) -> bool {
        self.grant.0.shard.gateway().is_draining()
    }

    fn correlate(&self, plan: &mut PublishPlan) -> Result<(), ApiError> {
        let Some(reply) = &plan.reply else { return Ok(()) };
        if reply.takes_any_queue && !self.grant.0.rights.consume {
            return Err(ApiError::forbidden(
                "`reply_to` names a queue, and taking its events needs the right to consume",
            ));
        }
        Arc::make_mut(&mut plan.destination).correlation_id = Some(self.correlation_id(reply).to_string());
        Ok(())
    }

    pub fn resume_selection(&self, plan: &mut ConsumePlan, change: Option<&Reselection>) -> Result<(), ApiError> {
        self.grant.resolver(&self.given).resume_selection(plan, change)
    }

    pub fn grant(&self) -> &Grant {
        &self.grant
    }

    pub fn into_grant(self) -> Grant {
        self.grant
    }
}

impl Grant {
    pub fn link(&self) -> &Rc<Link> {
        &self.0.local.link
    }

    pub fn traffic(&self) -> &Traffic {
        self.0.record.traffic()
    }

    pub fn outflow(&self) -> Outflow {
        Outflow::new(Rc::clone(&self.0.record))
    }

    /// For the log and the metrics: this error ends a response that had begun well.
    pub fn note_end(&self, error: &ApiError) {
        let is_planned = match error.status() {
            StatusCode::UNAUTHORIZED => true,
            StatusCode::SERVICE_UNAVAILABLE => self.0.review().is_some(),
            _ => false,
        };
        let blame = match error.status() {
            _ if is_planned => Blame::Nobody,
            StatusCode::TOO_MANY_REQUESTS | StatusCode::GONE => Blame::Gateway,
            status if status.is_client_error() => Blame::Caller,
            _ => Blame::Gateway,
        };
        self.traffic().note_end(error.code(), error.description(), blame);
    }

    pub fn route_id(&self) -> &str {
        &self.0.local.route.id
    }

    pub fn principal(&self) -> Principal {
        self.0.caller.principal()
    }

    pub fn ending(&self) -> impl Future<Output = Ending> + use<> {
        let admission = Rc::clone(&self.0);
        async move {
            // Boxed, so that the many streams without a token do not each carry a timer.
            let expiry = admission.caller.lapse().map(Box::pin);
            tokio::select! {
                biased;
                ending = admission.ending() => ending,
                Some(()) = futures_util::future::OptionFuture::from(expiry) => Ending::TokenExpired,
            }
        }
    }

    /// How long a client that must leave for this reason may still acknowledge what it holds.
    pub fn grace(&self, ending: Ending) -> Option<Duration> {
        let timeout = self.0.shard.site().limits.drain_timeout;
        matches!(ending, Ending::Draining | Ending::RouteChanged).then(|| timeout - TIME_TO_LEAVE.min(timeout / 4))
    }

    /// Holds what a live command names to the route's rules and the broker's capabilities.
    pub fn check_selection(&self, selection: &Selection) -> Result<(), ApiError> {
        self.resolver(&GivenOptions::default()).check_selection(selection)
    }

    pub fn max_topics(&self) -> usize {
        self.0.shard.site().limits.max_topics_per_subscription
    }

    pub(super) fn admission(&self) -> &Admission {
        &self.0
    }

    pub(super) fn resolver<'a>(&'a self, given: &'a GivenOptions) -> Resolver<'a> {
        let Admission { local, path, parameters, headers, caller, .. } = &*self.0;
        Resolver {
            route: &local.route,
            variables: Variables::Of { path: &local.route.paths[*path], parameters, caller, headers, data: None },
            given,
            max_topics: self.max_topics(),
        }
    }
}

impl Admission {
    async fn ending(&self) -> Ending {
        loop {
            if let Some(ending) = self.review() {
                return ending;
            }
            self.shard.next_review().await;
        }
    }

    fn review(&self) -> Option<Ending> {
        let (gateway, site, old) = (self.shard.gateway(), self.shard.site(), &self.local.route);
        if gateway.is_closing() || (gateway.is_draining() && self.slot.is_some()) {
            return Some(Ending::Draining);
        }
        match site.route(&old.id).filter(|_| site.credentials.still_vouch_for(&self.caller)) {
            Some(new) if new.access.rights(&self.caller, new.allow).covers(self.rights) => {
                (new.revision != old.revision).then_some(Ending::RouteChanged)
            }
            _ => Some(Ending::AccessLost),
        }
    }
}

/// Without the access log, only now is it known whether the caller's name is needed.
impl Drop for Admission {
    fn drop(&mut self) {
        self.record.note_caller(|| self.caller.principal().to_string());
    }
}

impl From<Ending> for ApiError {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Draining => Self::unavailable("the gateway is shutting down; call again to go on"),
            Ending::TokenExpired => {
                Self::unauthorized("the token has expired, or its signing key is withdrawn; call again with a new one")
            }
            Ending::RouteChanged | Ending::AccessLost => {
                Self::unavailable("the route or its access rules have changed; call again")
            }
        }
    }
}
