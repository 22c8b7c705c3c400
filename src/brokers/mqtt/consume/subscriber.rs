//! The MQTT client behind one subscription: its filters, and the messages that they bring.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{self, Packet};
use tokio::time::timeout;

use super::GRACE;
use super::receipts::Receipts;
use crate::brokers::mqtt::config::Config;
use crate::brokers::mqtt::wire::{self, ANSWER_TIMEOUT, Greeting, Incoming, Publish, Reason, Session, silent};
use crate::brokers::mqtt::{binding, names};
use crate::brokers::{BrokerError, Delivery, InboxWriter, Interest, Tag};

const PING_PERIOD: Duration = Duration::from_secs(4);

pub struct Subscriber {
    config: Arc<Config>,
    greeting: Greeting,
    session: Session,
    qos: QoS,
    /// Oldest first, each with its subscription identifier.
    filters: Vec<(String, usize)>,
    /// False while the broker may have only some of `filters`.
    is_subscribed: bool,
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
            filters: Vec::new(),
            is_subscribed: true,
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
        let old: BTreeSet<String> = self.filters.iter().map(|(filter, _)| filter.clone()).collect();
        let mut subscribed = Ok(());
        for filter in wanted.difference(&old) {
            // Its messages may come before the broker's answer.
            let identifier = self.requests + 1;
            self.filters.push((filter.clone(), identifier));
            subscribed = self.subscribe(filter, identifier).await;
            if subscribed.is_err() {
                self.filters.pop();
                break;
            }
        }
        let kept = if subscribed.is_ok() { wanted } else { old };
        while let Some(index) = self.filters.iter().position(|(filter, _)| !kept.contains(filter)) {
            let id = self.unsubscribe(self.filters[index].0.clone());
            self.answer_to(id).await?;
            self.filters.remove(index);
        }
        subscribed
    }

    /// Makes one attempt to take up the session, or else to subscribe again.
    pub async fn reconnect(&mut self) -> Result<(), BrokerError> {
        self.session = Session::open(&self.config, &self.greeting).await?;
        if !self.session.resumed {
            tracing::warn!("the MQTT broker kept no session: a subscriber misses what was published while it was away");
            self.receipts = Receipts::default();
            self.is_subscribed = false;
        }
        if !self.is_subscribed && !self.has_enough() {
            for (filter, identifier) in self.filters.clone() {
                self.subscribe(&filter, identifier).await?;
            }
        }
        self.is_subscribed = true;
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
        let is_new = !self.receipts.has(publish) && self.is_first_copy(publish);
        let Some(inbox) = &mut self.inbox else { return };
        if is_new {
            self.taken += 1;
            let message = binding::message(publish, self.session.version);
            if !inbox.push(Delivery { message, tag: Tag(self.taken), mark: None }) {
                return self.fail(BrokerError::SlowConsumer);
            }
        }
        self.receipts.owe(Tag(self.taken), publish);
        if self.has_enough() {
            // At once, so that the broker gives the next message to another member.
            for (filter, _) in self.filters.clone() {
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

    /// A broker may send a copy for each filter that matches. The one for the oldest counts.
    fn is_first_copy(&self, publish: &Publish) -> bool {
        if self.in_group || publish.subscriptions.is_empty() {
            return true;
        }
        let topic = String::from_utf8_lossy(&publish.topic);
        let oldest = self.filters.iter().find(|(filter, _)| names::matches(filter, &topic));
        oldest.is_none_or(|(_, identifier)| publish.subscriptions.contains(identifier))
    }

    async fn subscribe(&mut self, filter: &str, identifier: usize) -> Result<(), BrokerError> {
        let pkid = self.next_packet_id();
        let properties = v5::SubscribeProperties { id: Some(identifier), user_properties: Vec::new() };
        let subscribe = v5::Subscribe {
            pkid,
            filters: vec![v5::Filter::new(filter, self.qos)],
            properties: self.session.terms.identifies_subscriptions.then_some(properties),
        };
        let refused = |cause: &dyn std::fmt::Display| {
            BrokerError::Refused(format!("the MQTT broker refused the subscription to `{filter}`: {cause}"))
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
