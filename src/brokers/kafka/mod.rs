//! Apache Kafka, and the servers that speak its protocol, through librdkafka.

mod admin;
mod binding;
mod client;
mod config;
pub mod consume;
mod errors;
mod handle;
pub mod headers;
mod lag;
mod layout;
mod names;
mod native;
mod oauth;
mod point;
mod poll;
mod publish;
mod scan;
mod transact;

use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;

use self::admin::AdminState;
use self::client::KafkaClient;
use self::config::Config;
use self::consume::Registry;
use self::names::{check_id, check_name, check_selection, not_in_group};
use super::{
    Acks, Broker, BrokerError, Capabilities, Client, Context, Destination, Interest, InvalidOption, Naming, OptionKind,
    OptionSpec, PollConsumer, PollSettings, Replay, Settings,
};

pub(super) const SCHEMES: &[&str] = &["kafka", "kafkas"];

const PARTITION: &str = "partition";
const CLIENT_ID: &str = "client_id";
const GROUP_INSTANCE_ID: &str = "group_instance_id";

static CAPABILITIES: Capabilities = Capabilities {
    name: "kafka",
    topic_alias: None,
    topic_extension: "kafkatopic",
    wildcards: "",
    naming: Naming::PLAIN,
    headers: true,
    keys: true,
    null_payload: true,
    groups: true,
    acks: Acks::Always,
    replay: &[Replay::Earliest, Replay::Timestamp, Replay::Offset, Replay::OffsetRange],
    positions: true,
    patterns: true,
    partitions: true,
    transactions: true,
    lag: true,
    admin: admin::CAPABILITIES,
    publish_options: &[OptionSpec {
        name: PARTITION,
        kind: OptionKind::Integer { min: 0, max: i32::MAX as i64 },
        about: "The partition to write to, whatever the key.",
    }],
    consume_options: &[
        OptionSpec { name: CLIENT_ID, kind: OptionKind::Text, about: "The name by which Kafka knows this consumer." },
        OptionSpec {
            name: GROUP_INSTANCE_ID,
            kind: OptionKind::Text,
            about: "Makes a static member of the group, which keeps its partitions over a short absence.",
        },
    ],
};

pub(super) fn configure(context: &Context, settings: &mut Settings) -> Option<Arc<dyn Broker>> {
    native::keep_openssl_at_exit();
    Some(Arc::new(Kafka {
        config: Arc::new(Config::read(context, settings)?),
        registry: Arc::default(),
        admin: Arc::default(),
    }))
}

struct Kafka {
    config: Arc<Config>,
    registry: Arc<Registry>,
    admin: Arc<AdminState>,
}

#[async_trait(?Send)]
impl Broker for Kafka {
    fn capabilities(&self) -> &'static Capabilities {
        &CAPABILITIES
    }

    fn works_in_rounds(&self) -> bool {
        self.config.hurries()
    }

    fn check_destination(&self, destination: &Destination) -> Result<(), InvalidOption> {
        check_name("topic", destination.topic.as_deref().unwrap_or_default())
    }

    fn check_interest(&self, interest: &Interest) -> Result<(), InvalidOption> {
        check_selection(&interest.selection, interest.group.is_some())?;
        interest.options.text(CLIENT_ID).map_or(Ok(()), |id| check_id(CLIENT_ID, id))?;
        let instance = interest.options.text(GROUP_INSTANCE_ID);
        let Some(group) = &interest.group else {
            return instance.map_or(Ok(()), |_| Err(InvalidOption::new(GROUP_INSTANCE_ID, "needs a `group`")));
        };
        check_id("group", group)?;
        instance.map_or(Ok(()), |id| check_name(GROUP_INSTANCE_ID, id))?;
        match (interest.partition, interest.offset_to) {
            (Some(_), _) => Err(not_in_group(PARTITION)),
            (_, Some(_)) => Err(not_in_group("offset_to")),
            _ => Ok(()),
        }
    }

    fn is_broadcast(&self, interest: &Interest) -> bool {
        interest.group.is_none()
    }

    /// A static member is known to the group by its own name.
    fn shares_member(&self, interest: &Interest) -> bool {
        interest.group.is_some() && !interest.options.contains(GROUP_INSTANCE_ID)
    }

    fn heeds_placement(&self) -> bool {
        true
    }

    fn has_poll_consumers(&self) -> bool {
        true
    }

    async fn poll_consumer(&self, settings: PollSettings) -> Result<Box<dyn PollConsumer>, BrokerError> {
        Ok(Box::new(poll::KafkaPollConsumer::open(&self.config, settings).await?))
    }

    async fn connect(&self) -> Result<Rc<dyn Client>, BrokerError> {
        Ok(Rc::new(
            KafkaClient::connect(Arc::clone(&self.config), Arc::clone(&self.registry), Arc::clone(&self.admin)).await?,
        ))
    }
}
