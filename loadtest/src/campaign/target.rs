//! The brokers that a campaign can run on: how each is set up and called, and what it declares.

use super::event::TOPICS;
use super::history::{FaultKind, Guarantees, Keeping, QUEUED_TOPIC};
use super::{jobs, life};
use crate::broker::Kind;

/// The group whose events the gateway acknowledges for it.
pub const PASSIVE: &str = "passive";
pub const ACKING: &str = "acked";
/// Is read only after healing, on brokers where reading takes an event away.
pub const WITNESS: &str = "witness";
/// The name by which Sentinels know the primary.
pub const PRIMARY: &str = "main";
/// Of the embedded broker's history: a few events, so that a reader who resumes is served from the disk.
const CACHED_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Target {
    Embedded,
    Kafka,
    /// Three nodes that are all controllers, with three replicas of each partition
    KafkaCluster,
    Pulsar,
    /// Two brokers that share a ZooKeeper and a bookie
    PulsarCluster,
    Rabbitmq,
    /// Three nodes, with quorum queues and replicated streams
    RabbitmqCluster,
    Artemis,
    RedisStreams,
    /// Streams on a primary and a replica, with three Sentinels
    RedisSentinel,
    /// Streams on three primaries, with a replica each
    RedisCluster,
    RedisPubsub,
    RedisPubsubSentinel,
    RedisPubsubCluster,
    Mqtt,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Single,
    Sentinel,
    Cluster,
}

impl Target {
    pub fn kind(self) -> Kind {
        match self {
            Self::Embedded => Kind::Embedded,
            Self::Kafka | Self::KafkaCluster => Kind::Kafka,
            Self::Pulsar | Self::PulsarCluster => Kind::Pulsar,
            Self::Rabbitmq | Self::RabbitmqCluster => Kind::RabbitMq,
            Self::Artemis => Kind::Artemis,
            Self::RedisStreams | Self::RedisSentinel | Self::RedisCluster => Kind::RedisStreams,
            Self::RedisPubsub | Self::RedisPubsubSentinel | Self::RedisPubsubCluster => Kind::RedisChannels,
            Self::Mqtt => Kind::Mqtt,
        }
    }

    pub fn layout(self) -> Layout {
        match self {
            Self::KafkaCluster | Self::PulsarCluster | Self::RabbitmqCluster => Layout::Cluster,
            Self::RedisCluster | Self::RedisPubsubCluster => Layout::Cluster,
            Self::RedisSentinel | Self::RedisPubsubSentinel => Layout::Sentinel,
            _ => Layout::Single,
        }
    }

    /// Its script in `tests/brokers`.
    pub fn script(self) -> Option<&'static str> {
        Some(match self.kind() {
            Kind::Embedded | Kind::JetStream => return None,
            Kind::Kafka => "kafka",
            Kind::Pulsar => "pulsar",
            Kind::RabbitMq => "rabbitmq",
            Kind::Artemis => "artemis",
            Kind::RedisStreams | Kind::RedisChannels => "redis",
            Kind::Mqtt => "mqtt",
        })
    }

    /// The URL for these `host:port` addresses.
    pub fn url(self, addresses: &str) -> String {
        match self.kind() {
            Kind::RabbitMq => format!("amqp://guest:guest@{addresses}"),
            Kind::RedisStreams => format!("redis-streams://{addresses}"),
            _ => format!("{}://{addresses}", self.script().unwrap_or("embedded")),
        }
    }

    pub fn guarantees(self) -> Guarantees {
        let kind = self.kind();
        Guarantees {
            keeping: match kind {
                Kind::RedisChannels | Kind::Mqtt => Keeping::Nothing,
                Kind::Artemis => Keeping::Queues,
                _ => Keeping::Everything,
            },
            has_tokens: !matches!(kind, Kind::Artemis | Kind::RedisChannels | Kind::Mqtt),
            has_one_copy: !matches!(kind, Kind::RabbitMq | Kind::Artemis),
            rebalances_repeat: kind == Kind::Kafka,
            keeps_keys: matches!(kind, Kind::Embedded | Kind::RedisStreams),
            loses_unconfirmed: kind == Kind::RedisStreams && self.layout() != Layout::Single,
            lazy_handles: if self.layout() == Layout::Cluster { 12 } else { 4 },
        }
    }

    pub fn suffers(self, fault: FaultKind) -> bool {
        use FaultKind::*;
        let (kind, is_single) = (self.kind(), self.layout() == Layout::Single);
        match fault {
            PowerLoss => kind == Kind::Embedded,
            LeaderLoss | NodeUnreachable | Partition | RollingRestart => !is_single,
            ControllerLoss => self == Self::KafkaCluster,
            TopicMoved => matches!(self, Self::PulsarCluster | Self::RedisCluster),
            BrokerKill | BrokerPause => is_single && kind != Kind::Embedded,
            LinkCut | LinkStall | ReplyLoss => kind != Kind::Embedded,
            PartitionsAdded => matches!(kind, Kind::Kafka | Kind::Pulsar),
            // Nobody can remove the embedded broker's events from outside.
            TopicRemade | Trim if kind == Kind::Embedded => false,
            TopicRemade => self.guarantees().keeping == Keeping::Everything,
            // A RabbitMQ stream is trimmed only by a limit of its own, and so all the time.
            Trim => self.guarantees().keeping == Keeping::Everything && kind != Kind::RabbitMq,
            Failover => self.script() == Some("redis"),
            Rebalance | NeverAck | ShortCalls | EndpointOutage => self.guarantees().keeping != Keeping::Nothing,
            GatewayKill | GatewayDrain | GatewayReload | ClientVanish | ClientStall => true,
        }
    }

    /// An Artemis group is a queue on one address.
    pub fn topics(self) -> &'static [&'static str] {
        if self == Self::Artemis { &TOPICS[..1] } else { &TOPICS }
    }

    /// Lines for the gateway's table of the connection.
    pub fn settings(self) -> String {
        match self {
            Self::Embedded => {
                let (queued, changing) = (TOPICS[QUEUED_TOPIC], life::embedded_settings());
                format!("history_bytes = {CACHED_BYTES}\nqueues.{WITNESS}.subscriptions = [{queued:?}]\n{changing}")
            }
            // Look-ups would lead past the relay.
            Self::Pulsar => "single_broker = true".to_owned(),
            Self::PulsarCluster => "listener_name = 'relayed'".to_owned(),
            Self::RedisStreams | Self::RedisCluster => "claim_min_idle_ms = 4000".to_owned(),
            Self::RedisSentinel => {
                format!("{}\n{}", Self::RedisStreams.settings(), Self::RedisPubsubSentinel.settings())
            }
            Self::RedisPubsubSentinel => format!("sentinel.primary = {PRIMARY:?}"),
            Self::Rabbitmq | Self::RabbitmqCluster => {
                // A classic queue lives on one node.
                let plain = if self == Self::Rabbitmq { "classic" } else { "quorum" };
                let queues = [(PASSIVE, plain), (ACKING, "quorum"), (WITNESS, plain), ("all", "stream")];
                let declared = queues.map(|(name, kind)| format!("topology.queues.{name}.type = {kind:?}\n")).concat();
                let bound = queues
                    .map(|(name, _)| format!(r##"{{ exchange = "campaign", queue = {name:?}, routing_key = "#" }}"##));
                let in_order = jobs::TOPICS.map(|name| {
                    format!(
                        "topology.queues.{name} = {{ type = 'quorum', arguments.x-single-active-consumer = true }}\n"
                    )
                });
                let declared = declared + &in_order.concat();
                format!(
                    "topology.exchanges.campaign.type = \"topic\"\n{declared}topology.bindings = [{}]",
                    bound.join(", ")
                )
            }
            _ => String::new(),
        }
    }

    pub fn publishing(self, topic: usize) -> String {
        let option = if self.kind() == Kind::RabbitMq { "exchange=campaign&routing_key" } else { "topic" };
        format!("/events?{option}={}", TOPICS[topic])
    }

    pub fn following(self) -> String {
        match self.kind() {
            Kind::RabbitMq => "/events?queue=all&stream=true".to_owned(),
            _ => format!("/events?topics={}", self.topics().join(",")),
        }
    }

    pub fn joining(self, group: &str) -> String {
        match self.kind() {
            Kind::RabbitMq => format!("/events?queue={group}"),
            _ => format!("{}&group={group}", self.following()),
        }
    }
}
