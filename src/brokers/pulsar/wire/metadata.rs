//! The metadata of messages. The crate's types hold it in `String`s, which costs allocations and
//! fails on the keys and properties that other clients fill with raw bytes.

use bytes::{BufMut, Bytes, BytesMut};
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint};

/// The numbers of the fields of `MessageMetadata` that we write.
pub mod tags {
    pub const PRODUCER_NAME: u32 = 1;
    pub const SEQUENCE_ID: u32 = 2;
    pub const PUBLISH_TIME: u32 = 3;
    pub const PROPERTIES: u32 = 4;
    pub const PARTITION_KEY: u32 = 6;
    pub const UNCOMPRESSED_SIZE: u32 = 9;
    pub const PARTITION_KEY_B64_ENCODED: u32 = 17;
    pub const NULL_VALUE: u32 = 25;
}

/// What we read of `MessageMetadata`.
#[derive(Clone, prost::Message)]
pub struct Metadata {
    #[prost(uint64, tag = "3")]
    pub publish_time: u64,
    #[prost(message, repeated, tag = "4")]
    pub properties: Vec<KeyValue>,
    #[prost(bytes = "bytes", optional, tag = "6")]
    pub partition_key: Option<Bytes>,
    #[prost(int32, tag = "8")]
    pub compression: i32,
    #[prost(uint32, tag = "9")]
    pub uncompressed_size: u32,
    /// Present in every batch, even one of one message.
    #[prost(uint32, optional, tag = "11")]
    pub num_messages_in_batch: Option<u32>,
    #[prost(bytes = "bytes", repeated, tag = "13")]
    pub encryption_keys: Vec<Bytes>,
    #[prost(bool, tag = "17")]
    pub partition_key_b64_encoded: bool,
    #[prost(bool, tag = "25")]
    pub null_value: bool,
    #[prost(bytes = "bytes", tag = "26")]
    pub uuid: Bytes,
    #[prost(uint32, tag = "27")]
    pub num_chunks_from_msg: u32,
    #[prost(uint32, tag = "28")]
    pub total_chunk_msg_size: u32,
    #[prost(uint32, tag = "29")]
    pub chunk_id: u32,
}

/// What we read of `SingleMessageMetadata`, which comes before each message of a batch.
#[derive(Clone, prost::Message)]
pub struct SingleMetadata {
    #[prost(message, repeated, tag = "1")]
    pub properties: Vec<KeyValue>,
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub partition_key: Option<Bytes>,
    #[prost(uint32, tag = "3")]
    pub payload_size: u32,
    #[prost(bool, tag = "6")]
    pub partition_key_b64_encoded: bool,
    #[prost(bool, tag = "9")]
    pub null_value: bool,
}

#[derive(Clone, prost::Message)]
pub struct KeyValue {
    #[prost(bytes = "bytes", tag = "1")]
    pub key: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub value: Bytes,
}

/// Writes protobuf fields straight from borrowed text.
pub struct Fields<'a>(pub &'a mut BytesMut);

impl Fields<'_> {
    pub fn number(&mut self, tag: u32, value: u64) {
        encode_key(tag, WireType::Varint, self.0);
        encode_varint(value, self.0);
    }

    pub fn text(&mut self, tag: u32, prefix: &str, text: &str) {
        self.begin(tag, prefix.len() + text.len());
        self.0.put_slice(prefix.as_bytes());
        self.0.put_slice(text.as_bytes());
    }

    pub fn property(&mut self, prefix: &str, name: &str, value: &str) {
        let size = |length: usize| 1 + encoded_len_varint(length as u64) + length;
        self.begin(tags::PROPERTIES, size(prefix.len() + name.len()) + size(value.len()));
        self.text(1, prefix, name);
        self.text(2, "", value);
    }

    fn begin(&mut self, tag: u32, length: usize) {
        encode_key(tag, WireType::LengthDelimited, self.0);
        encode_varint(length as u64, self.0);
    }
}
