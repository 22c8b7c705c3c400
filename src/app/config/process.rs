//! The settings of the process as a whole: listeners, threads, TLS and limits.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::api::CallLimits;
use crate::app::cli::{Driver, Flags, MAX_SHARDS};
use crate::brokers::Settings;
use crate::engine::Limits;
use crate::http::{self, TlsFiles};

const DEFAULT_PORT: u16 = 8080;
/// Far above any use, and far below where sums overflow.
const MAX_SIZE: u64 = 1 << 40;
const MAX_MILLISECONDS: u64 = 365 * 24 * 3600 * 1000;

/// What a reload cannot change.
#[derive(Clone)]
pub struct Fixed {
    pub listen: SocketAddr,
    pub admin_listen: Option<SocketAddr>,
    pub shards: usize,
    pub driver: Driver,
    pub data_dir: Option<PathBuf>,
    pub http: http::Config,
    pub engine: Limits,
}

pub struct Drain {
    /// How long calls are still taken after readiness has dropped.
    pub delay: Duration,
    pub timeout: Duration,
}

impl Fixed {
    /// The keys of the file whose values differ.
    pub(super) fn differences(&self, other: &Self) -> Vec<&'static str> {
        let (http, engine) = ((&self.http, &other.http), (&self.engine, &other.engine));
        let keys = [
            ("listen", self.listen != other.listen),
            ("admin.listen", self.admin_listen != other.admin_listen),
            ("shards", self.shards != other.shards),
            ("driver", self.driver != other.driver),
            ("data_dir", self.data_dir != other.data_dir),
            ("limits.max_head_bytes", http.0.max_head_bytes != http.1.max_head_bytes),
            ("limits.max_connections", http.0.max_connections != http.1.max_connections),
            ("limits.head_timeout_ms", http.0.head_timeout != http.1.head_timeout),
            ("limits.idle_timeout_ms", http.0.idle_timeout != http.1.idle_timeout),
            ("limits.body_timeout_ms", http.0.body_timeout != http.1.body_timeout),
            ("limits.write_timeout_ms", http.0.write_timeout != http.1.write_timeout),
            ("limits.max_event_bytes", engine.0.max_event_bytes != engine.1.max_event_bytes),
            ("limits.max_batch_bytes", engine.0.max_batch_bytes != engine.1.max_batch_bytes),
            ("limits.max_nesting", engine.0.max_nesting != engine.1.max_nesting),
            ("limits.consumer_buffer_bytes", engine.0.consumer_buffer_bytes != engine.1.consumer_buffer_bytes),
            ("limits.max_transaction_bytes", engine.0.max_transaction_bytes != engine.1.max_transaction_bytes),
            ("limits.max_catch_up_readers", engine.0.max_catch_up_readers != engine.1.max_catch_up_readers),
            ("limits.max_unread_results", engine.0.max_unread_results != engine.1.max_unread_results),
            ("limits.silent_peer_timeout_ms", engine.0.silent_peer_timeout != engine.1.silent_peer_timeout),
        ];
        keys.into_iter().filter_map(|(key, differs)| differs.then_some(key)).collect()
    }
}

pub(super) fn read(root: &mut Settings, admin: Option<&mut Settings>, flags: &Flags) -> (Fixed, CallLimits, Drain) {
    let (listen, shards) = (address(root), number(root, "shards", 1, MAX_SHARDS.into()));
    let (driver, data_dir) = (root.get("driver"), root.get("data_dir"));
    let admin_listen = admin.and_then(address);
    let flag = |name, text: &Option<String>| resolve(text.as_ref()?).map_err(|fault| root.fault(name, fault)).ok();
    let mut fixed = Fixed {
        listen: flag("--listen", &flags.listen).or(listen).unwrap_or((Ipv4Addr::LOCALHOST, DEFAULT_PORT).into()),
        admin_listen: flag("--admin-listen", &flags.admin_listen).or(admin_listen),
        shards: (flags.shards.map(usize::from).or(shards))
            .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from)),
        driver: flags.driver.or(driver).unwrap_or_default(),
        data_dir: flags.data_dir.clone().or(data_dir),
        http: http::Config::default(),
        engine: Limits::default(),
    };
    let mut calls = CallLimits::default();
    let mut drain = Drain { delay: Duration::ZERO, timeout: Duration::from_secs(30) };
    if let Some(mut table) = root.table("limits") {
        read_limits(&mut table, &mut fixed, &mut calls, &mut drain);
    }
    (fixed, calls, drain)
}

pub(super) fn read_tls(root: &mut Settings) -> Option<Arc<rustls::ServerConfig>> {
    let mut table = root.table("tls")?;
    let (cert_file, key_file) = (table.require("cert_file"), table.require("key_file"));
    let client_ca_file: Option<PathBuf> = table.get("client_ca_file");
    let client_cert_optional = table.get("client_cert_optional").unwrap_or(false);
    if client_cert_optional && client_ca_file.is_none() {
        table.fault("client_cert_optional", "needs `client_ca_file`");
    }
    let files = TlsFiles { cert_file: cert_file?, key_file: key_file?, client_ca_file, client_cert_optional };
    files.server_config().map_err(|error| root.fault("tls", error.to_string())).ok()
}

pub(super) fn rate(table: &mut Settings) -> Option<u32> {
    number(table, "requests_per_second", 1, 1_000_000_000)
}

pub(super) fn milliseconds(table: &mut Settings, key: &'static str, min: u64) -> Option<Duration> {
    number(table, key, min, MAX_MILLISECONDS).map(Duration::from_millis)
}

fn read_limits(table: &mut Settings, fixed: &mut Fixed, calls: &mut CallLimits, drain: &mut Drain) {
    let Fixed { http, engine, .. } = fixed;
    let sizes = [
        ("max_head_bytes", &mut http.max_head_bytes, 1024, 1 << 24),
        ("max_connections", &mut http.max_connections, 1, MAX_SIZE),
        ("max_event_bytes", &mut engine.max_event_bytes, 1, 1 << 30),
        ("max_batch_bytes", &mut engine.max_batch_bytes, 1, MAX_SIZE),
        ("max_buffered_bytes", &mut calls.max_buffered_bytes, 1 << 20, MAX_SIZE),
        ("max_nesting", &mut engine.max_nesting, 1, 1 << 20),
        ("consumer_buffer_bytes", &mut engine.consumer_buffer_bytes, 1, MAX_SIZE),
        ("max_transaction_bytes", &mut engine.max_transaction_bytes, 1, MAX_SIZE),
        ("max_catch_up_readers", &mut engine.max_catch_up_readers, 1, 1 << 20),
        ("max_subscriptions", &mut calls.max_subscriptions, 1, MAX_SIZE),
        ("max_topics_per_subscription", &mut calls.max_topics_per_subscription, 1, MAX_SIZE),
    ];
    for (key, limit, min, max) in sizes {
        *limit = number(table, key, min, max).unwrap_or(*limit);
    }
    engine.max_unread_results = number(table, "max_unread_results", 1, MAX_SIZE).unwrap_or(engine.max_unread_results);
    calls.requests_per_second = rate(table).unwrap_or(calls.requests_per_second);
    let times = [
        ("head_timeout_ms", &mut http.head_timeout, 1),
        ("idle_timeout_ms", &mut http.idle_timeout, 1),
        ("body_timeout_ms", &mut http.body_timeout, 1),
        ("write_timeout_ms", &mut http.write_timeout, 1),
        ("silent_peer_timeout_ms", &mut engine.silent_peer_timeout, 1),
        ("drain_delay_ms", &mut drain.delay, 0),
        ("drain_timeout_ms", &mut drain.timeout, 0),
    ];
    for (key, limit, min) in times {
        *limit = milliseconds(table, key, min).unwrap_or(*limit);
    }
}

fn number<T: TryFrom<u64>>(table: &mut Settings, key: &'static str, min: u64, max: u64) -> Option<T> {
    let value: toml::Value = table.get(key)?;
    let number = value.as_integer().and_then(|number| u64::try_from(number).ok());
    let number = number.filter(|number| (min..=max).contains(number)).and_then(|number| number.try_into().ok());
    if number.is_none() {
        table.fault(key, format!("must be a whole number from {min} to {max}, without quotes"));
    }
    number
}

fn address(table: &mut Settings) -> Option<SocketAddr> {
    resolve(&table.get::<String>("listen")?).map_err(|fault| table.fault("listen", fault)).ok()
}

/// IPv4 first, since clients that are given `localhost` all try that.
fn resolve(text: &str) -> Result<SocketAddr, String> {
    let found = text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| format!("must be an address and a port, such as 127.0.0.1:8080 or [::]:8080, not `{text}`"))
}
