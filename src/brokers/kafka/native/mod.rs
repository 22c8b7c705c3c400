//! The few calls that go to librdkafka's C interface, and the only `unsafe` code of this broker.
//!
//! The safe wrapper cannot wake a task for a producer, cannot keep a consumer's messages apart from
//! its rebalances, looks the topic up for every message, hides whether a failed message may be
//! stored, and panics on a header name that is not UTF-8.
#![allow(unsafe_code)]

mod admin;
mod bootstrap;
mod coordinator;
mod event;
mod groups;
mod headers;
mod lineage;
mod opaque;
mod queue;
mod request;
mod topic;
mod topic_ids;

use std::collections::BTreeSet;
use std::ffi::CString;
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use rdkafka::bindings as sys;
use rdkafka::config::FromClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerGroupMetadata};
use rdkafka::error::{IsError, KafkaError, KafkaResult};
use rdkafka::producer::{BaseProducer, Producer};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

pub use self::admin::TopicSettings;
pub use self::bootstrap::BootstrapWatch;
pub use self::coordinator::OFFSETS_TOPIC;
pub use self::event::{ClientFault, Event, EventKind, Record};
pub use self::groups::{Commit, GroupDescription, GroupOffsets, GroupState};
pub use self::lineage::{TopicId, epochs, set_epochs};
pub use self::opaque::Opaque;
pub use self::queue::Queue;
pub use self::topic::{Headers, Topic};
use super::oauth::Token;

/// OpenSSL frees its state at exit, under librdkafka's threads, which may still be reconnecting and then crash.
/// This must come before any other use of it.
pub fn keep_openssl_at_exit() {
    const NO_ATEXIT: u64 = 0x0008_0000;
    unsafe extern "C" {
        fn OPENSSL_init_crypto(options: u64, settings: *const std::ffi::c_void) -> std::ffi::c_int;
    }
    // SAFETY: it may be called from any thread and many times, and needs no settings.
    unsafe { OPENSSL_init_crypto(NO_ATEXIT, std::ptr::null()) };
}

/// A producer or a consumer.
pub trait Native: FromClientConfig + Send + Sync + 'static {
    fn raw(&self) -> *mut sys::rd_kafka_t;
}

impl Native for BaseProducer {
    fn raw(&self) -> *mut sys::rd_kafka_t {
        self.client().native_ptr()
    }
}

impl Native for BaseConsumer {
    fn raw(&self) -> *mut sys::rd_kafka_t {
        self.client().native_ptr()
    }
}

/// A client whose end, which can block for many seconds, takes place on a blocking thread.
pub struct Owned<C: Native> {
    client: Option<C>,
    runtime: tokio::runtime::Handle,
    gone: CancellationToken,
}

impl<C: Native> Owned<C> {
    pub fn new(client: C) -> Arc<Self> {
        let runtime = tokio::runtime::Handle::current();
        Arc::new(Self { client: Some(client), runtime, gone: CancellationToken::new() })
    }

    /// Resolves once the client has been dropped and has said its goodbyes.
    pub fn gone(&self) -> WaitForCancellationFutureOwned {
        self.gone.clone().cancelled_owned()
    }

    /// Asks for the brokers, and with them for the topics that the client has named, or for all if it has named none. Blocks.
    pub fn ping(&self, timeout: Duration) -> KafkaResult<BTreeSet<i32>> {
        let mut metadata = std::ptr::null();
        // SAFETY: the client is alive, and the answer is ours to destroy exactly when there is no error.
        unsafe {
            let code =
                sys::rd_kafka_metadata(self.raw(), 0, std::ptr::null_mut(), &mut metadata, timeout.as_millis() as i32);
            if code.is_error() {
                return Err(KafkaError::MetadataFetch(code.into()));
            }
            let ids = (0..(*metadata).broker_cnt as usize).map(|at| (*(*metadata).brokers.add(at)).id).collect();
            sys::rd_kafka_metadata_destroy(metadata);
            Ok(ids)
        }
    }

    /// Answers [`EventKind::TokenWanted`]. After a failure librdkafka reports it and asks again later.
    pub fn set_token(&self, token: Result<Token, String>) {
        let accepted = token.and_then(|token| {
            let unusable = || "the token has expired, or has characters that no bearer token may have".to_owned();
            let value = CString::new(token.value).map_err(|_| unusable())?;
            let expires_ms = token.expires.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
            let mut reason = [0; 256];
            // SAFETY: the client is alive, the strings end in NUL and are copied, and `reason` has the size given.
            let code = unsafe {
                sys::rd_kafka_oauthbearer_set_token(
                    self.raw(),
                    value.as_ptr(),
                    expires_ms,
                    c"sluicegate".as_ptr(),
                    std::ptr::null_mut(),
                    0,
                    reason.as_mut_ptr(),
                    reason.len(),
                )
            };
            if code.is_error() { Err(unusable()) } else { Ok(()) }
        });
        if let Err(reason) = accepted {
            let reason = CString::new(reason).unwrap_or_else(|_| c"there is no token".to_owned());
            // SAFETY: the client is alive, and the string ends in NUL and is copied.
            unsafe { sys::rd_kafka_oauthbearer_set_token_failure(self.raw(), reason.as_ptr()) };
        }
    }
}

impl Owned<BaseProducer> {
    /// Has what is queued sent without lingering, and blocks until all is answered or `patience` is
    /// over. The wrapper's `flush` would take the reports from our queue.
    pub fn hurry(&self, patience: Duration) {
        // SAFETY: the producer is alive.
        unsafe { sys::rd_kafka_flush(self.raw(), patience.as_millis() as i32) };
    }
}

impl Owned<BaseConsumer> {
    /// What a transaction names its member by. `None` once librdkafka has heard that the group has gone on: it then
    /// names the generation -1, with which Kafka takes offsets from anyone. Blocks.
    pub fn current_member(&self) -> Option<ConsumerGroupMetadata> {
        let (before, member) = (self.generation()?, self.group_metadata()?);
        (before >= 0 && self.generation()? >= 0).then_some(member)
    }

    /// The wrapper's metadata hides it.
    fn generation(&self) -> Option<i32> {
        // SAFETY: the client is alive, and the copy is ours to destroy.
        unsafe {
            let copy = std::ptr::NonNull::new(sys::rd_kafka_consumer_group_metadata(self.raw()))?.as_ptr();
            let generation = sys::rd_kafka_consumer_group_metadata_generation_id(copy);
            sys::rd_kafka_consumer_group_metadata_destroy(copy);
            Some(generation)
        }
    }
}

impl<C: Native> Deref for Owned<C> {
    type Target = C;

    fn deref(&self) -> &C {
        self.client.as_ref().expect("the client is taken only by `drop`")
    }
}

impl<C: Native> Drop for Owned<C> {
    fn drop(&mut self) {
        let (client, gone) = (self.client.take(), self.gone.clone());
        self.runtime.spawn_blocking(move || {
            drop(client);
            gone.cancel();
        });
    }
}
