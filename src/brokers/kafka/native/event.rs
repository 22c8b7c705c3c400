//! What comes out of a queue.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_void};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use rdkafka::bindings as sys;
use rdkafka::error::{IsError, RDKafkaErrorCode as Code};

use super::lineage::change_of_id;
use super::{Opaque, TopicId};
use crate::brokers::Partition;

pub struct Event<'queue> {
    raw: NonNull<sys::rd_kafka_event_t>,
    queue: PhantomData<&'queue ()>,
}

pub enum EventKind<'event> {
    /// A message that was fetched, or the reports on some that were sent: see [`Event::next_record`].
    Records,
    Fault(ClientFault<'event>),
    /// The group waits until the client has been assigned these.
    Assign(Vec<Partition>),
    /// The group waits until the client has given these up.
    Revoke(Vec<Partition>),
    Log {
        level: i32,
        facility: Cow<'event, str>,
        text: Cow<'event, str>,
    },
    /// The client reads the topic under this id from here on.
    TopicId(String, TopicId),
    TokenWanted,
    Other,
}

pub struct ClientFault<'event> {
    pub code: Code,
    pub text: Cow<'event, str>,
    /// The client can do nothing more.
    pub fatal: bool,
    /// The partition and the offset that it is about.
    pub at: Option<(Partition, i64)>,
}

/// A message that was fetched, or one that was sent with what became of it.
pub struct Record<'event>(pub(super) NonNull<sys::rd_kafka_message_t>, pub(super) PhantomData<&'event ()>);

impl Event<'_> {
    /// # Safety
    /// `raw` is an event that nothing else destroys, of a client that outlives the answer.
    pub(super) unsafe fn own(raw: NonNull<sys::rd_kafka_event_t>) -> Self {
        Self { raw, queue: PhantomData }
    }

    pub fn kind(&self) -> EventKind<'_> {
        let raw = self.raw.as_ptr();
        // SAFETY: the event is alive, each accessor is one for its type, and what they lend lasts as
        // long as the event. Only the partition of an error is a copy, which is destroyed here.
        unsafe {
            match sys::rd_kafka_event_type(raw) {
                sys::RD_KAFKA_EVENT_FETCH | sys::RD_KAFKA_EVENT_DR => EventKind::Records,
                sys::RD_KAFKA_EVENT_ERROR => EventKind::Fault(ClientFault {
                    code: sys::rd_kafka_event_error(raw).into(),
                    text: text(sys::rd_kafka_event_error_string(raw)),
                    fatal: sys::rd_kafka_event_error_is_fatal(raw) != 0,
                    at: NonNull::new(sys::rd_kafka_event_topic_partition(raw)).map(|entry| {
                        let at = (partition(entry.as_ref()), entry.as_ref().offset);
                        sys::rd_kafka_topic_partition_destroy(entry.as_ptr());
                        at
                    }),
                }),
                sys::RD_KAFKA_EVENT_REBALANCE => {
                    let partitions =
                        sys::rd_kafka_event_topic_partition_list(raw).as_ref().map_or(Vec::new(), |list| {
                            (0..list.cnt as usize).map(|index| partition(&*list.elems.add(index))).collect()
                        });
                    let assigns = Code::from(sys::rd_kafka_event_error(raw)) == Code::AssignPartitions;
                    if assigns { EventKind::Assign(partitions) } else { EventKind::Revoke(partitions) }
                }
                sys::RD_KAFKA_EVENT_LOG => {
                    let (mut facility, mut line, mut level) = (ptr::null(), ptr::null(), 0);
                    sys::rd_kafka_event_log(raw, &mut facility, &mut line, &mut level);
                    match change_of_id(&text(line)) {
                        Some((topic, id)) => EventKind::TopicId(topic, id),
                        None => EventKind::Log { level, facility: text(facility), text: text(line) },
                    }
                }
                sys::RD_KAFKA_EVENT_OAUTHBEARER_TOKEN_REFRESH => EventKind::TokenWanted,
                _ => EventKind::Other,
            }
        }
    }

    /// Gives each record of the event once. Events of other kinds have none.
    pub fn next_record(&self) -> Option<Record<'_>> {
        // SAFETY: the event is alive, and keeps its messages until it is destroyed.
        let raw = unsafe { sys::rd_kafka_event_message_next(self.raw.as_ptr()) };
        NonNull::new(raw.cast_mut()).map(|raw| Record(raw, PhantomData))
    }
}

impl Drop for Event<'_> {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and all that it lent has been given back.
        unsafe { sys::rd_kafka_event_destroy(self.raw.as_ptr()) }
    }
}

impl<'event> Record<'event> {
    /// The same for all records of one partition while it is assigned, and cheaper than [`Self::partition`].
    pub fn partition_id(&self) -> (usize, i32) {
        (self.fields().rkt.addr(), self.fields().partition)
    }

    pub fn partition(&self) -> Partition {
        // SAFETY: a record holds a reference to its topic, which holds the name.
        let topic = unsafe { text(sys::rd_kafka_topic_name(self.fields().rkt)) };
        Partition { topic: topic.into(), index: self.fields().partition as u32 }
    }

    /// Negative for a message that never got as far as a partition.
    pub fn partition_index(&self) -> i32 {
        self.fields().partition
    }

    pub fn offset(&self) -> i64 {
        self.fields().offset
    }

    /// The epoch of the leader that stored a message that was fetched.
    pub fn epoch(&self) -> Option<u32> {
        // SAFETY: the message is alive.
        u32::try_from(unsafe { sys::rd_kafka_message_leader_epoch(self.raw()) }).ok()
    }

    pub fn timestamp_ms(&self) -> Option<i64> {
        // SAFETY: the message is alive, and the kind of timestamp need not be asked for.
        Some(unsafe { sys::rd_kafka_message_timestamp(self.raw(), ptr::null_mut()) }).filter(|&time| time >= 0)
    }

    pub fn key(&self) -> Option<&'event [u8]> {
        // SAFETY: the message keeps that many bytes there.
        unsafe { bytes(self.fields().key, self.fields().key_len) }
    }

    pub fn payload(&self) -> Option<&'event [u8]> {
        // SAFETY: the message keeps that many bytes there.
        unsafe { bytes(self.fields().payload, self.fields().len) }
    }

    /// What a message was sent with.
    pub fn opaque(&self) -> Opaque {
        Opaque::unpack(self.fields()._private)
    }

    pub fn error(&self) -> Option<Code> {
        self.fields().err.is_error().then(|| self.fields().err.into())
    }

    /// Whether librdkafka's verdict on a message that was sent comes from its own request, and not from a later one.
    pub fn has_own_verdict(&self) -> bool {
        // SAFETY: the message is alive.
        unsafe { sys::rd_kafka_message_broker_id(self.raw()) >= 0 }
    }

    /// librdkafka's belief about a message that was sent.
    pub fn may_be_stored(&self) -> bool {
        // SAFETY: the message is alive.
        let status = unsafe { sys::rd_kafka_message_status(self.raw()) };
        status != sys::rd_kafka_msg_status_t::RD_KAFKA_MSG_STATUS_NOT_PERSISTED
    }

    pub(super) fn raw(&self) -> *const sys::rd_kafka_message_t {
        self.0.as_ptr()
    }

    fn fields(&self) -> &'event sys::rd_kafka_message_t {
        // SAFETY: the event keeps the message.
        unsafe { self.0.as_ref() }
    }
}

/// # Safety
/// `start` is null, or a C string that lasts for `'a`.
pub(super) unsafe fn text<'a>(start: *const c_char) -> Cow<'a, str> {
    // SAFETY: as the caller promises.
    if start.is_null() { Cow::Borrowed("") } else { unsafe { CStr::from_ptr(start) }.to_string_lossy() }
}

/// # Safety
/// `start` is null, or points at `len` bytes that last for `'a`.
pub(super) unsafe fn bytes<'a>(start: *const c_void, len: usize) -> Option<&'a [u8]> {
    // SAFETY: as the caller promises.
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start.cast(), len) })
}

/// # Safety
/// `entry` comes from librdkafka.
pub(super) unsafe fn partition(entry: &sys::rd_kafka_topic_partition_t) -> Partition {
    // SAFETY: it owns its topic's name.
    Partition { topic: unsafe { text(entry.topic) }.into(), index: entry.partition as u32 }
}
