//! A connection's table, and the librdkafka settings that follow from it for each kind of client.

use std::collections::BTreeMap;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;

use super::address::Address;
use super::oauth::Tokens;
use super::{CLIENT_ID, GROUP_INSTANCE_ID};
use crate::brokers::{Context, Interest, Settings, Tls};

const COMMON: &[(&str, &str)] = &[
    ("client.id", "sluicegate"),
    ("enable.metrics.push", "false"),
    ("reconnect.backoff.max.ms", "1000"),
    ("retry.backoff.ms", "20"),
    ("socket.connection.setup.timeout.ms", "10000"),
    ("socket.keepalive.enable", "true"),
];

const PRODUCER: &[(&str, &str)] = &[
    // The longest wait, which `Pace` cuts short.
    ("linger.ms", "5"),
    ("message.timeout.ms", "30000"),
    // Or librdkafka would not ask our partitioner about events without keys.
    ("sticky.partitioning.linger.ms", "0"),
    // The engine bounds what is in flight, in bytes.
    ("queue.buffering.max.messages", "0"),
    // How long a topic may take to be created on first use, before its events are refused.
    ("topic.metadata.propagation.max.ms", "5000"),
];

const CONSUMER: &[(&str, &str)] = &[
    // Nothing else gets through on a connection while a fetch waits there, not even a fetch for a new partition.
    ("fetch.wait.max.ms", "100"),
    ("fetch.error.backoff.ms", "100"),
    ("fetch.queue.backoff.ms", "10"),
    ("isolation.level", "read_committed"),
];

const MEMBER: &[(&str, &str)] = &[
    // Members learn of a rebalance by their heartbeat, and a newcomer waits for all of them.
    ("heartbeat.interval.ms", "500"),
    ("session.timeout.ms", "10000"),
    // Round-robin shares out many small topics too. Range is what Java members have in common with us.
    ("partition.assignment.strategy", "roundrobin,range"),
    // This is how the group's leader learns of new partitions.
    ("topic.metadata.refresh.interval.ms", "3000"),
    ("metadata.max.age.ms", "900000"),
];

/// What the gateway's promises rest on, so `properties` cannot change it.
const FIXED_FOR_CONSUMERS: &[(&str, &str)] = &[
    ("auto.offset.reset", "error"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    // The end of a partition is the only word that librdkafka gives of a trailing transaction marker.
    ("enable.partition.eof", "true"),
];

const RESERVED: &[&str] = &[
    "bootstrap.servers",
    "delivery.report.only.error",
    "group.id",
    "group.instance.id",
    "group.protocol",
    "metadata.broker.list",
    "transactional.id",
];

/// Second names of properties that have a default here. Under two names, either value could win.
const ALIASES: &[(&str, &str)] = &[
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("request.required.acks", "acks"),
    ("sasl.mechanisms", "sasl.mechanism"),
];

const MECHANISMS: &[&str] = &["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"];

/// librdkafka's default for `message.max.bytes`, under which it will not let a fetch be limited.
const MIN_FETCH_BYTES: usize = 1_000_000;
const MAX_BYTES: usize = 1_000_000_000;
const DEFAULT_PREFETCH: u32 = 20_000;

pub struct Config {
    /// Where the cluster is and how to log in, and then the user's `properties`.
    given: BTreeMap<String, String>,
    pub tokens: Option<Tokens>,
    max_event_bytes: usize,
}

impl Config {
    pub fn read(context: &Context, settings: &mut Settings) -> Option<Self> {
        let parsed = Address::parse(&context.url).map_err(|fault| settings.fault("url", fault));
        let valid = parsed.is_ok();
        let address = parsed.unwrap_or_default();
        let mut config = Self { given: BTreeMap::new(), tokens: None, max_event_bytes: context.max_event_bytes };
        config.give("bootstrap.servers", &address.servers);

        let tls = Tls::from_settings(settings, address.tls);
        let Tls { ca_file, cert_file, key_file } = tls.clone().unwrap_or_default();
        for (name, file) in
            [("ssl.ca.location", &ca_file), ("ssl.certificate.location", &cert_file), ("ssl.key.location", &key_file)]
        {
            file.iter().for_each(|file| config.give(name, &file.to_string_lossy()));
        }
        let protocol = match (config.read_sasl(address, settings), tls.is_some()) {
            (false, false) => "plaintext",
            (false, true) => "ssl",
            (true, false) => "sasl_plaintext",
            (true, true) => "sasl_ssl",
        };
        config.give("security.protocol", protocol);

        for (name, value) in settings.get::<toml::Table>("properties").unwrap_or_default() {
            config.read_property(&name, value, &|fault| settings.fault_at(&["properties", &name], fault));
        }
        valid.then_some(config)
    }

    /// For a client that only asks about the cluster.
    pub fn observer(&self) -> ClientConfig {
        self.over(&[], [])
    }

    pub fn producer(&self) -> ClientConfig {
        let all_acks = self.given.get("acks").is_none_or(|acks| acks == "all" || acks == "-1");
        // The broker is the judge of size. The margin is for a key and for headers.
        let max_bytes = self.max_event_bytes.saturating_add(MIN_FETCH_BYTES).min(MAX_BYTES);
        self.over(
            &[PRODUCER],
            [("enable.idempotence", all_acks.to_string()), ("message.max.bytes", max_bytes.to_string())],
        )
    }

    /// Whether events stop lingering once those before them are answered.
    pub fn hurries(&self) -> bool {
        !self.given.contains_key("linger.ms")
    }

    pub fn transactional_producer(&self) -> ClientConfig {
        let mut config = self.producer();
        // Without a timeout of their own, messages take the transaction's.
        config.remove("message.timeout.ms").set("acks", "all").set("enable.idempotence", "true");
        if config.get("transaction.timeout.ms").is_none() {
            config.set("transaction.timeout.ms", "10000");
        }
        config.set("transactional.id", format!("{}-{}", self.client_id(), uuid::Uuid::new_v4()));
        config
    }

    pub fn consumer(&self, interest: &Interest) -> ClientConfig {
        // A stalled consumer holds a full queue and one more fetch, and each message brings its bookkeeping.
        let share = (interest.buffer_bytes / 4).clamp(MIN_FETCH_BYTES, MAX_BYTES);
        let largest = self.given.get("message.max.bytes").and_then(|bytes| bytes.parse().ok()).unwrap_or(0);
        let sizes = [
            ("queued.max.messages.kbytes", (share / 1024).to_string()),
            ("fetch.max.bytes", share.max(largest).to_string()),
            ("queued.min.messages", DEFAULT_PREFETCH.to_string()),
        ];
        let mut config = self.over(if interest.group.is_some() { &[CONSUMER, MEMBER] } else { &[CONSUMER] }, sizes);
        // `assign` wants a group id too. That group is never joined or committed to, so it never exists.
        fix_for_group(&mut config, interest.group.as_deref().unwrap_or(self.client_id()));
        if let Some(prefetch) = interest.prefetch {
            config.set("queued.min.messages", prefetch.clamp(1, 10_000_000).to_string());
        }
        for (option, name) in [(CLIENT_ID, "client.id"), (GROUP_INSTANCE_ID, "group.instance.id")] {
            if let Some(value) = interest.options.text(option) {
                config.set(name, value);
            }
        }
        config
    }

    /// For a client that reads a group's offsets without joining it.
    pub fn group_observer(&self, group: &str) -> ClientConfig {
        let mut config = self.observer();
        fix_for_group(&mut config, group);
        config
    }

    fn over<const N: usize>(&self, defaults: &[&[(&str, &str)]], computed: [(&str, String); N]) -> ClientConfig {
        let mut config = ClientConfig::new();
        // Debug lines come only when the `debug` property asks for them.
        config.set_log_level(RDKafkaLogLevel::Debug);
        for (name, value) in COMMON.iter().chain(defaults.iter().copied().flatten()) {
            config.set(*name, *value);
        }
        config.extend(computed.map(|(name, value)| (name.to_owned(), value)));
        config.extend(self.given.clone());
        config
    }

    fn client_id(&self) -> &str {
        self.given.get("client.id").map_or("sluicegate", String::as_str)
    }

    fn give(&mut self, name: &str, value: &str) {
        self.given.insert(name.to_owned(), value.to_owned());
    }

    /// Says whether SASL is used. The `sasl` table wins over the URL.
    fn read_sasl(&mut self, address: Address, settings: &mut Settings) -> bool {
        let Address { mut username, mut password, mut mechanism, .. } = address;
        let mut at = "url";
        if let Some(mut table) = settings.table("sasl") {
            at = "sasl";
            mechanism = table.get("mechanism").or(mechanism);
            username = table.get("username").or(username);
            password = table.get("password").or(password);
            self.tokens = Tokens::read(&mut table);
        } else if username.is_none() && mechanism.is_none() {
            return false;
        }
        let implied = if self.tokens.is_some() { "OAUTHBEARER" } else { "PLAIN" };
        let mechanism = mechanism.map_or(implied.to_owned(), |name| name.to_ascii_uppercase());
        self.give("sasl.mechanism", &mechanism);
        match (mechanism.as_str(), username, password, self.tokens.is_some()) {
            (name, ..) if !MECHANISMS.contains(&name) => {
                settings.fault(at, format!("must name one of the mechanisms {}", MECHANISMS.join(", ")));
            }
            ("OAUTHBEARER", None, None, true) => {}
            ("OAUTHBEARER", ..) => {
                settings.fault(at, "needs `token`, `token_file` or `token_url` for OAUTHBEARER, and no user name");
            }
            (_, Some(username), Some(password), false) => {
                self.give("sasl.username", &username);
                self.give("sasl.password", &password);
            }
            _ => settings.fault(at, format!("needs a user name and a password for {mechanism}, and no token")),
        }
        true
    }

    fn read_property(&mut self, name: &str, value: toml::Value, fault: &dyn Fn(String)) {
        let value = match value {
            // TOML reads an unquoted `linger.ms` as a table inside a table.
            toml::Value::Table(table) => {
                return table.into_iter().for_each(|(key, value)| {
                    self.read_property(&format!("{name}.{key}"), value, fault);
                });
            }
            toml::Value::String(text) => text,
            other => other.to_string(),
        };
        let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, usual)| usual);
        if RESERVED.contains(&name) || FIXED_FOR_CONSUMERS.iter().any(|(fixed, _)| *fixed == name) {
            return fault(format!("sets `{name}`, which the gateway must set itself"));
        }
        match ClientConfig::new().set(name, &value).create_native_config() {
            Ok(_) => self.give(name, &value),
            // The error's own text quotes the value, which may be a secret.
            Err(KafkaError::ClientConfig(_, reason, ..)) => fault(format!("is refused by librdkafka: {reason}")),
            Err(_) => fault("holds a NUL character".to_owned()),
        }
    }
}

fn fix_for_group(config: &mut ClientConfig, group: &str) {
    for (name, value) in FIXED_FOR_CONSUMERS {
        config.set(*name, *value);
    }
    config.set("group.id", group);
}
