//! The headers of a record.
//!
//! librdkafka's own way to those of a fetched record copies each to the heap, which takes a sixth of a subscription's CPU.
//! Its message is the head of a private structure that points at them as they came. And it gives no length for a
//! name, which may hold a zero byte. So this file repeats parts of `rdkafka_msg.h` and `rdkafka_header.h`.

use std::ffi::{c_int, c_void};
use std::mem::offset_of;
use std::ptr;

use rdkafka::bindings as sys;

use super::Record;
use super::event::bytes;
use crate::brokers::kafka::headers;

/// `RD_KAFKA_MSG_F_PRODUCER`.
const WAS_SENT: c_int = 0x40000;

/// The start of `rd_kafka_msg_t`.
#[repr(C)]
struct Message {
    _public: sys::rd_kafka_message_t,
    _links: [*const c_void; 2],
    flags: c_int,
    _timestamp_type: c_int,
    _timestamp: i64,
    _parsed_headers: *const c_void,
    _status: c_int,
    _broker_id: i32,
    /// In a message that was sent, other things lie where these two do.
    headers_len: i32,
    headers: *const c_void,
}

/// `rd_kafka_header_t`.
#[repr(C)]
struct ParsedHeader {
    _serialized_and_value_len: [usize; 2],
    name_len: usize,
    _value: *const c_void,
    name: [u8; 1],
}

impl<'event> Record<'event> {
    /// Names and values of a record that was fetched, in order.
    #[inline]
    pub fn headers(&self) -> impl Iterator<Item = (&'event [u8], Option<&'event [u8]>)> {
        let message = self.raw().cast::<Message>();
        // SAFETY: the message is alive, and laid out as above in the version of librdkafka that is built in, which a test
        // holds to the one that was read. A fetched one keeps the buffer that its headers lie in.
        let block = unsafe {
            assert!((*message).flags & WAS_SENT == 0, "a record that was sent has `sent_headers`");
            usize::try_from((*message).headers_len).ok().and_then(|len| bytes((*message).headers, len))
        };
        headers::decode(block.unwrap_or_default())
    }

    /// Names and values of a record that was sent, in order.
    pub fn sent_headers(&self) -> impl Iterator<Item = (&'event [u8], Option<&'event [u8]>)> {
        let mut headers = ptr::null_mut();
        // SAFETY: the message is alive and owns the list, which is set only when there is one.
        let count = unsafe {
            sys::rd_kafka_message_headers(self.raw(), &mut headers);
            if headers.is_null() { 0 } else { sys::rd_kafka_header_cnt(headers) }
        };
        (0..count).map(move |index| {
            let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
            // SAFETY: the index is in range, so the name lies in its header, and the value is null or has that size.
            unsafe {
                sys::rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut size);
                let header = name.sub(offset_of!(ParsedHeader, name)).cast::<ParsedHeader>();
                (std::slice::from_raw_parts(name.cast(), (*header).name_len), bytes(value, size))
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use std::marker::PhantomData;
    use std::ptr::NonNull;
    use std::time::Duration;

    use rdkafka::consumer::{BaseConsumer, Consumer};
    use rdkafka::message::{Header, OwnedHeaders};
    use rdkafka::mocking::MockCluster;
    use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
    use rdkafka::{ClientConfig, Offset, TopicPartitionList};

    use super::Record;

    #[test]
    fn fetched_headers_are_those_that_were_sent() {
        let (long, patience) = ("x".repeat(20_000), Duration::from_secs(60));
        let lists: [&[_]; 4] = [
            &[],
            &[("null", None), ("empty", Some(&b""[..])), ("", Some(b"\xff\0")), ("null", Some(b"again"))],
            &[(long.as_str(), Some(long.as_bytes())), ("ce_id\0and more", Some(b"1"))],
            &[("many", None); 200],
        ];
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("t", 1, 1).unwrap();
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", cluster.bootstrap_servers());
        let mut sent = Vec::new();
        for (compression, payload) in [("none", Some("data")), ("none", None), ("zstd", Some("data"))] {
            let producer: BaseProducer = config.clone().set("compression.type", compression).create().unwrap();
            for list in lists {
                let add = |headers: OwnedHeaders, &(key, value)| headers.insert::<[u8]>(Header { key, value });
                let record = BaseRecord::<(), str>::to("t").headers(list.iter().fold(OwnedHeaders::new(), add));
                producer.send(BaseRecord { payload, ..record }).map_err(|(error, _)| error).unwrap();
                sent.push(Vec::from_iter(list.iter().map(|(name, value)| (name.as_bytes(), *value))));
            }
            producer.flush(patience).unwrap();
        }

        config.set("group.id", "unused").set("enable.auto.commit", "false");
        let (consumer, mut partitions) = (config.create::<BaseConsumer>().unwrap(), TopicPartitionList::new());
        partitions.add_partition_offset("t", 0, Offset::Beginning).unwrap();
        consumer.assign(&partitions).unwrap();
        for expected in sent {
            let message = consumer.poll(patience).unwrap().unwrap();
            let record = Record(NonNull::new(message.ptr()).unwrap(), PhantomData);
            assert_eq!(Vec::from_iter(record.headers()), expected);
            assert_eq!(Vec::from_iter(record.sent_headers()), expected, "as librdkafka parses them");
        }
    }
}
