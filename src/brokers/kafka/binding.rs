//! The CloudEvents binding for Kafka: messages to records and back.

use tinyvec::TinyVec;

use super::native::{Headers, Record};
use crate::brokers::Partition;
use crate::event::{Message, Messages, Origin};

const PREFIX: &str = "ce_";
/// Some producers write the prefix of the HTTP binding.
const READ_PREFIXES: &[&str] = &[PREFIX, "ce-"];

pub fn headers(message: Message<'_>) -> Headers {
    let mut headers = Headers::default();
    each_header(message, |name, value| headers.add(name, value));
    headers
}

pub fn each_header(message: Message<'_>, mut take: impl FnMut(&[u8], Option<&[u8]>)) {
    if let Some(content_type) = message.content_type() {
        take(b"content-type", Some(content_type.as_bytes()));
    }
    for (name, value) in message.headers() {
        take(name.as_bytes(), value);
    }
    // Last, since of two headers with one name the later is the attribute.
    let mut name = TinyVec::<[u8; 64]>::from(PREFIX.as_bytes());
    for attribute in message.attributes() {
        name.truncate(PREFIX.len());
        name.extend_from_slice(attribute.name.as_bytes());
        take(&name, Some(attribute.value.as_bytes()));
    }
}

/// A message that is sent as the same record as one that we have sent.
pub fn copy(record: &Record<'_>) -> Messages {
    let mut messages = Messages::default();
    let mut message = messages.draft();
    for (name, value) in record.sent_headers() {
        message.push_header(&String::from_utf8_lossy(name), value);
    }
    record.timestamp_ms().into_iter().for_each(|time_ms| message.set_timestamp(time_ms));
    record.key().into_iter().for_each(|key| message.set_key(key));
    record.payload().into_iter().for_each(|payload| message.set_payload(payload));
    message.finish();
    messages
}

/// What all messages of one partition have in common, written out once.
pub struct Labels {
    topic: String,
    partition: String,
    source: String,
    id_prefix: String,
}

impl Labels {
    pub fn new(Partition { topic, index: partition }: &Partition) -> Self {
        Self {
            topic: topic.to_string(),
            partition: partition.to_string(),
            source: format!("/kafka/{topic}"),
            id_prefix: format!("{topic}-{partition}-"),
        }
    }

    /// `scratch` is only room to write in.
    pub fn read(&self, record: &Record<'_>, scratch: &mut String, out: &mut Messages) {
        let mut message = out.draft();
        for (name, value) in record.headers() {
            match str::from_utf8(name) {
                Ok(name) => message.push_native_header(READ_PREFIXES, name, value),
                Err(_) => message.push_header(&String::from_utf8_lossy(name), value),
            }
        }
        let mut digits = itoa::Buffer::new();
        let offset = digits.format(record.offset());
        let time_ms = record.timestamp_ms();
        message.push_broker_extension("kafkatopic", &self.topic);
        message.push_broker_extension("kafkapartition", &self.partition);
        message.push_broker_extension("kafkaoffset", offset);
        if let Some(time_ms) = time_ms {
            message.push_broker_extension("kafkatimestamp", itoa::Buffer::new().format(time_ms));
        }
        if !message.view().has_required_attributes() {
            scratch.clone_from(&self.id_prefix);
            scratch.push_str(offset);
            message.set_origin(Origin { id: scratch, source: &self.source, time_ms });
        }
        if let Some(key) = record.key() {
            message.set_key(key);
        }
        if let Some(payload) = record.payload() {
            message.set_payload(payload);
        }
        message.finish();
    }
}
