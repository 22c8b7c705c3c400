//! The queue of a group on Artemis.
//!
//! It is made by a management call. A queue that a link makes by naming it is deleted once it is
//! idle and empty, and a shared durable link on another address destroys the first one's backlog.

use std::sync::LazyLock;

use fe2o3_amqp::types::messaging::{AmqpValue, ApplicationProperties, Message, Outcome, Properties, Rejected, Source};
use fe2o3_amqp::types::primitives::SimpleValue;
use fe2o3_amqp::{Receiver, Sender};
use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::json;

use super::super::node::Node;
use super::super::wire::{Wire, describe};
use crate::brokers::BrokerError;

const NEEDS_PERMISSION: &str = "a group needs the `manage` permission, or `create_groups = false` and a declared queue";

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Queue {
    address: String,
    routing_type: String,
    filter_string: Option<String>,
}

/// Makes the queue unless it exists, and then holds it to what the caller asked for.
pub async fn create(wire: &Wire, management: &str, node: &Node, selector: Option<&str>) -> Result<(), BrokerError> {
    let (name, filter) = (node.queue.as_deref().unwrap_or_default(), selector.map(core_filter));
    let mut wanted = json!({"name": name, "address": node.address, "routing-type": "MULTICAST", "durable": true, "auto-delete": false});
    if let Some(filter) = &filter {
        wanted["filter-string"] = filter.as_str().into();
    }
    let answer = call(wire, management, "createQueue", json!([wanted.to_string(), true]).to_string()).await?;
    let refused = |reason: String| Err(BrokerError::Refused(format!("the group's queue `{name}` {reason}")));
    let queue: Queue = match answer.map(|json| serde_json::from_str(&json)) {
        Ok(Ok(queue)) => queue,
        Ok(Err(error)) => return refused(format!("is described in an unknown way: {error}")),
        Err(reason) => return refused(format!("cannot be made: {reason}")),
    };
    if queue.address != node.address || queue.routing_type != "MULTICAST" {
        return refused(format!(
            "is no subscription of `{}`, but is in use on another address or as an anycast queue. \
             Queue names are broker-wide on artemis, so each address needs group names of its own",
            node.address
        ));
    }
    if queue.filter_string.filter(|filter| !filter.is_empty()) != filter {
        return refused("has another `selector`: every member must give the one that it was made with".to_owned());
    }
    Ok(())
}

/// The operation's result, or the broker's reason why it failed.
async fn call(
    wire: &Wire,
    management: &str,
    operation: &str,
    arguments: String,
) -> Result<Result<String, String>, BrokerError> {
    let (mut asking, mut hearing) = (wire.begin().await?, wire.begin().await?);
    let purpose = format!("take a management call ({NEEDS_PERMISSION})");
    let mut requests = wire.attach(&purpose, Sender::attach(&mut asking, "management-call", management)).await?;
    let replies = Receiver::builder().name("management-reply").source(Source::builder().dynamic(true).build());
    let mut replies = wire.attach(&purpose, replies.auto_accept(true).attach(&mut hearing)).await?;
    let reply_to = replies.source().as_ref().and_then(|source| source.address.clone());
    let request = Message::builder()
        .properties(Properties { reply_to, ..Properties::default() })
        .application_properties(
            ApplicationProperties::builder()
                .insert("_AMQ_ResourceName", "broker")
                .insert("_AMQ_OperationName", operation)
                .build(),
        )
        .body(AmqpValue(arguments))
        .build();
    let result = match wire.ask(requests.send(request)).await?.map_err(|error| wire.broken(error))? {
        Outcome::Accepted(_) => {
            let reply = wire.ask(replies.recv::<String>()).await?.map_err(|error| wire.broken(error))?.into_message();
            let success = reply.application_properties.as_ref().and_then(|map| map.0.get("_AMQ_OperationSucceeded"));
            let text = serde_json::from_str(&reply.body).map_or_else(|_| reply.body.clone(), |(text,): (String,)| text);
            if success == Some(&SimpleValue::Bool(true)) { Ok(text) } else { Err(text) }
        }
        Outcome::Rejected(Rejected { error: Some(reason) }) => {
            Err(format!("{}; {NEEDS_PERMISSION}", describe(&reason)))
        }
        _ => Err("the broker did not take the management call".to_owned()),
    };
    let (asked, heard) = wire.ask(async { tokio::join!(requests.close(), replies.close()) }).await?;
    asked.and(heard).map_err(|error| wire.broken(error))?;
    Ok(result)
}

/// A JMS selector in the words of a queue's filter, as Core JMS puts it.
fn core_filter(selector: &str) -> String {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"'(?:[^']|'')*'|[\w$]+").expect("a valid pattern"));
    let translate = |word: &Captures<'_>| {
        match &word[0] {
            "JMSDeliveryMode" => "AMQDurable",
            "'PERSISTENT'" => "'DURABLE'",
            "'NON_PERSISTENT'" => "'NON_DURABLE'",
            "JMSPriority" => "AMQPriority",
            "JMSTimestamp" => "AMQTimestamp",
            "JMSMessageID" => "AMQUserID",
            "JMSExpiration" => "AMQExpiration",
            "JMSXGroupID" => "AMQGroupID",
            other => other,
        }
        .to_owned()
    };
    WORDS.replace_all(selector, translate).into_owned()
}
