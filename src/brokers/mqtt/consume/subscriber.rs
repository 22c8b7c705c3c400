//! The MQTT client behind one subscription: its filters, and the messages that they bring.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{self, Packet, RetainForwardRule};
use tokio::time::timeout;

use super::GRACE;
use super::filters::{Filter, Filters};
use super::receipts::Receipts;
use crate::brokers::mqtt::binding::{self, Reconnect};
use crate::brokers::mqtt::config::Config;
use crate::brokers::mqtt::wire::{self, ANSWER_TIMEOUT, Greeting, Incoming, Publish, Reason, Session, silent};
use crate::brokers::{BrokerError, Delivery, InboxWriter, Interest, Tag};

const PING_PERIOD: Duration = Duration::from_secs(4);
const LOST_SESSION: &str =
    "the MQTT broker kept no session over a broken link, so a subscriber has missed what was published meanwhile";

pub struct Subscriber {
    config: Arc<Config>,
    greeting: Greeting,
    session: Session,
    qos: QoS,
    filters: Filters,
    /// Retained messages come again only once a session was lost, until all of `filters` are back.
    retained: RetainForwardRule,
    /// The worst reconnect since the last delivery.
    untold: Option<Reconnect>,
    /// `None` once the subscription is over.
    inbox: Option<InboxWriter>,
    receipts: Receipts,
    in_group: bool,
    /// How many messages a member of a group has use for.
    limit: Option<u64>,
    taken: u64,
    requests: usize,
}

impl Subscriber {
    pub async fn connect(config: Arc<Config>, interest: &Interest, inbox: InboxWriter) -> Result<Self, BrokerError> {
        let limit = interest.limit.filter(|_| interest.group.is_some());
        let window = limit.into_iter().chain(interest.prefetch.map(u64::from)).min().unwrap_or(u64::MAX);
        let receive_maximum = window.max(1).try_into().unwrap_or(u16::MAX);
        let greeting = Greeting { session_expiry: GRACE, receive_maximum, ..Greeting::new(PING_PERIOD) };
        Ok(Self {
            session: Session::open(&config, &greeting).await?,
            config,
            greeting,
            qos: wire::qos(&interest.options),
            filters: Filters::default(),
            retained: RetainForwardRule::Never,
            untold: None,
            inbox: Some(inbox),
            receipts: Receipts::default(),
            in_group: interest.group.is_some(),
            limit,
            taken: 0,
            requests: 0,
        })
    }

    pub fn is_over(&self) -> bool {
        self.inbox.is_none()
    }

    /// Deals with the next packet, and gives it if it answers a request. Cancel-safe.
    pub async fn listen(&mut self) -> Result<Option<(u16, Reason)>, BrokerError> {
        match self.session.next().await? {
            Incoming::Publish(publish) => self.take(&publish),
            Incoming::PubRel(id) => self.receipts.release(id, &mut self.session),
            Incoming::SubAck(id, reason) => return Ok(Some((id, reason))),
            Incoming::UnsubAck(id) => return Ok(Some((id, Reason(0)))),
            _ => {}
        }
        Ok(None)
    }

    pub fn ack_through(&mut self, tag: Tag) {
        self.receipts.pay_through(tag, &mut self.session);
    }

    /// After a refusal the old filters still hold.
    pub async fn select(&mut self, wanted: BTreeSet<String>) -> Result<(), BrokerError> {
        let old = self.filters.paths();
        let mut subscribed = Ok(());
        for path in wanted.difference(&old) {
            // Its messages may come before the broker's answer.
            let filter = Filter { path: path.clone(), identifier: self.requests + 1 };
            self.filters.add(filter.clone());
            subscribed = self.subscribe(filter, RetainForwardRule::OnEverySubscribe).await;
            if subscribed.is_err() {
                self.filters.remove(path);
                break;
            }
        }
        let kept = if subscribed.is_ok() { wanted } else { old };
        for path in self.filters.paths().difference(&kept) {
            let id = self.unsubscribe(path.clone());
            self.answer_to(id).await?;
            self.filters.remove(path);
        }
        subscribed
    }

    /// Makes one attempt to take up the session, or else to begin another.
    pub async fn reconnect(&mut self) -> Result<(), BrokerError> {
        self.session = Session::open(&self.config, &self.greeting).await?;
        let reconnect = if self.session.resumed { Reconnect::Resumed } else { Reconnect::Lost };
        self.untold = self.untold.max(Some(reconnect));
        if reconnect == Reconnect::Lost {
            tracing::warn!("{LOST_SESSION}");
            self.receipts = Receipts::default();
            self.retained = RetainForwardRule::OnEverySubscribe;
            if self.config.end_on_lost_session {
                self.fail(BrokerError::Unavailable(LOST_SESSION.to_owned()));
            }
        }
        // Even a kept session may lack filters: Mosquitto restores it from an old snapshot after a crash.
        for filter in self.filters.to_vec() {
            // Its backlog arrives meanwhile, and a member that rejoined once sated would swallow messages.
            if self.is_over() || self.has_enough() {
                break;
            }
            self.subscribe(filter, self.retained.clone()).await?;
        }
        self.retained = RetainForwardRule::Never;
        Ok(())
    }

    pub fn fail(&mut self, error: BrokerError) {
        if let Some(mut inbox) = self.inbox.take() {
            inbox.end(error);
            // What the inbox holds is still delivered, so no other member is to get it.
            self.receipts.pay_down_to(0, &mut self.session);
        }
    }

    pub async fn leave(self) {
        self.session.leave().await;
    }

    /// In a group a message is acknowledged only once it is handed over, since a broker may give
    /// another member what a departed one never acknowledged. The window is never left full,
    /// though: behind it the broker would queue messages, and then drop them.
    fn take(&mut self, publish: &Publish) {
        if self.has_enough() {
            return;
        }
        let is_new = !self.receipts.has(publish) && (self.in_group || !self.filters.is_spare_copy(publish));
        let Some(inbox) = &mut self.inbox else { return };
        if is_new {
            self.taken += 1;
            let message = binding::message(publish, self.untold.take());
            if !inbox.push(Delivery { message, tag: Tag(self.taken), mark: None }) {
                return self.fail(BrokerError::SlowConsumer);
            }
        }
        self.receipts.owe(Tag(self.taken), publish);
        if self.has_enough() {
            // At once, so that the broker gives the next message to another member.
            for filter in self.filters.paths() {
                self.unsubscribe(filter);
            }
        } else {
            let kept = if self.in_group { usize::from(self.greeting.receive_maximum) - 1 } else { 0 };
            self.receipts.pay_down_to(kept, &mut self.session);
        }
    }

    fn has_enough(&self) -> bool {
        self.limit.is_some_and(|limit| self.taken >= limit)
    }

    async fn subscribe(&mut self, filter: Filter, retained: RetainForwardRule) -> Result<(), BrokerError> {
        let Filter { path, identifier } = filter;
        let pkid = self.next_packet_id();
        let properties = v5::SubscribeProperties { id: Some(identifier), user_properties: Vec::new() };
        let subscribe = v5::Subscribe {
            pkid,
            filters: vec![v5::Filter { retain_forward_rule: retained, ..v5::Filter::new(&path, self.qos) }],
            properties: self.session.terms.identifies_subscriptions.then_some(properties),
        };
        let refused = |cause: &dyn std::fmt::Display| {
            BrokerError::Refused(format!("the MQTT broker refused the subscription to `{path}`: {cause}"))
        };
        self.session.try_send(Packet::Subscribe(subscribe)).map_err(|_| refused(&"it is too long"))?;
        let reason = self.answer_to(pkid).await?;
        if reason.is_failure() { Err(refused(&reason)) } else { Ok(()) }
    }

    fn unsubscribe(&mut self, filter: String) -> u16 {
        let pkid = self.next_packet_id();
        self.session.send(Packet::Unsubscribe(v5::Unsubscribe { pkid, filters: vec![filter], properties: None }));
        pkid
    }

    async fn answer_to(&mut self, request: u16) -> Result<Reason, BrokerError> {
        let answer = async {
            loop {
                if let Some((_, reason)) = self.listen().await?.filter(|(id, _)| *id == request) {
                    return Ok(reason);
                }
            }
        };
        timeout(ANSWER_TIMEOUT, answer).await.map_err(|_| silent())?
    }

    fn next_packet_id(&mut self) -> u16 {
        self.requests += 1;
        (self.requests % usize::from(u16::MAX)) as u16 + 1
    }
}
