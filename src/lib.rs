//! Sluicegate puts event brokers behind plain HTTP. The crate is a program, and `docs/architecture.md` is its map.

mod api;
mod app;
mod brokers;
mod budget;
mod engine;
mod event;
mod http;

pub use app::main;

/// What the benchmarks, fuzz targets and tests of this repository need. It may change with any commit.
#[doc(hidden)]
pub mod internals {
    pub use crate::api::access::origin::check_host;
    pub use crate::api::access::{ApiKey, Caller, SigningScheme, WebhookSignature, WebhookSigner};
    pub use crate::api::confluent::jackson::respell;
    pub use crate::api::confluent::produce::splitter::ObjectSplitter;
    pub use crate::api::consume::command::Command;
    pub use crate::api::consume::websocket::lookalike::reads_as_notice;
    pub use crate::api::ingest::attributes::given as given_attributes;
    pub use crate::api::ingest::envelope::Envelope;
    pub use crate::api::options::FrameTopic;
    pub use crate::api::options::{GivenOptions, Resolver};
    pub use crate::api::route::{AllowedTopics, PathPattern, Route, Template, Variables};
    pub use crate::api::{ApiError, CallLimits, Transport};
    pub use crate::brokers::{
        Acks, AdminCapabilities, Capabilities, Context, Cursor, Destination, OptionSpec, Partition, Position, Replay,
        Settings, Tls, configure,
    };
    pub use crate::engine::filter::{Filter, FilterFault, FilterPart, KeyedEvents, Scalar};
    pub use crate::engine::schema::avro::{AvroJson, AvroSchema};
    pub use crate::engine::schema::protobuf::ProtobufSchema;
    pub use crate::engine::schema::wire::{RecordPart, write_path};
    pub use crate::engine::token::{Bookmark, MAX_PARTITIONS, MAX_TOKEN_BYTES, Names, Reselection};
    pub use crate::engine::{Connection, Limits, token};
    pub use crate::event::json::Elements;
    pub use crate::event::{
        ContentMode, DataType, Draft, Encoder, GivenAttributes, InvalidEvent, MediaType, Message, Messages, Origin,
        Raw, Received, Rules, SharedMessage, attribute, json,
    };
    pub use crate::http::framing::{
        BodyDecoder, Delimiter, ExchangeTerms, Fault, HeadDecoder, Malformed, Persistence, ResponseHead, frame_chunk,
    };
    pub use crate::http::http2::meter::Meter;
    pub use crate::http::{
        Body, BodyError, Config, Handler, Listener, Observer, Request, Responder, ResponseStream, Server, TlsFiles,
        bind,
    };

    /// The parsers of the brokers, for a build that has them all.
    #[cfg(feature = "default")]
    pub mod brokers {
        pub use crate::brokers::amqp10::binding::value as amqp10;
        pub use crate::brokers::embedded::binding as embedded;
        pub use crate::brokers::kafka::consume::Done;
        pub use crate::brokers::kafka::headers as kafka_headers;

        pub mod mqtt {
            pub use crate::brokers::mqtt::binding::message;
            pub use crate::brokers::mqtt::config::Version;
            pub use crate::brokers::mqtt::consume::filters::matches;
            pub use crate::brokers::mqtt::wire::{Incoming, Publish};
        }

        pub mod pulsar {
            pub use crate::brokers::pulsar::consume::unpack::Unpacker;
            pub use crate::brokers::pulsar::topic::Namespace;
            pub use crate::brokers::pulsar::wire::frame::{Frame, LedgerEntry};
        }

        pub mod rabbitmq {
            pub use crate::brokers::rabbitmq::binding::read;
            pub use crate::brokers::rabbitmq::wire::repair::Repair;
        }

        pub mod redis {
            pub use crate::brokers::redis::binding::from_entry;
            pub use crate::brokers::redis::entry::{EntryId, StreamEntry};
            pub use crate::brokers::redis::publish::wire::{CommandWriter, Commands};
        }
    }
}
