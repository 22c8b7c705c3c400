//! `GET` on a route, as NDJSON, server-sent events or a WebSocket, and the commands that steer it.

pub mod command;
mod inbox;
mod lag;
mod ndjson;
mod sse;
mod stream;
pub mod websocket;
mod write;

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::FutureExt;
pub use inbox::{command, streams_taking_posts};
pub use lag::watch_lag;

use super::{ApiError, Call, Ending, Transport};
use crate::brokers::{AdminError, BrokerError, Selection};
use crate::engine::{ClientHandle, ConsumePlan, Subscription};
use crate::http::{Request, Responder};

const HANG_UP_CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// The setting up and the streaming are boxed apart, so that an idle stream holds only the latter.
pub fn serve(call: Call, request: Request, responder: Responder) -> impl Future<Output = ()> {
    let opening = Box::pin(async move {
        match Transport::of(&request.head.headers) {
            Transport::Ndjson => Some(ndjson::open(call, responder).await?.run().boxed_local()),
            Transport::Sse => Some(sse::open(call, &request.head, responder).await?.run().boxed_local()),
            Transport::WebSocket => {
                Box::pin(websocket::serve(call, request, responder)).await;
                None
            }
        }
    });
    async move {
        let streaming = opening.await;
        if let Some(streaming) = streaming {
            streaming.await;
        }
    }
}

/// Joining a group can take seconds, and the broker must know if nobody is left to hear its answer.
async fn open_subscription(
    call: &Call,
    plan: &ConsumePlan,
    responder: &Responder,
) -> Result<Subscription, BrokerError> {
    if call.is_draining() {
        return Err(BrokerError::Unavailable(ApiError::from(Ending::Draining).to_string()));
    }
    if !call.may_create_topics() && call.link().connection().broker().creates_what_is_read() {
        Box::pin(require_topics(call.link().client(), &plan.interest.selection)).await?;
    }
    let watch = async {
        while !responder.has_client_left() {
            monoio::time::sleep(HANG_UP_CHECK_INTERVAL).await;
        }
        plan.interest.caller.leave();
        std::future::pending().await
    };
    tokio::select! {
        biased;
        never = watch, if plan.interest.group.is_some() => never,
        opened = Subscription::open(call.link(), plan) => opened,
    }
}

/// A broker that will not say whether a topic exists is left to answer the subscription.
async fn require_topics(client: &ClientHandle, selection: &Selection) -> Result<(), BrokerError> {
    let names = BTreeSet::from_iter(selection.topics.iter().chain(selection.partitions.iter().map(|it| &it.topic)));
    let is_plain = |name: &&String| !name.contains(|c| client.connection().capabilities().wildcards.contains(c));
    for name in names.into_iter().filter(is_plain) {
        let name = name.clone();
        let found = client.admin(async move |admin| admin.topic(&name).await).await;
        if let Err(AdminError::Broker(error @ (BrokerError::NotFound(_) | BrokerError::Unavailable(_)))) = found {
            return Err(error);
        }
    }
    Ok(())
}

async fn refuse(call: &Call, error: ApiError, responder: Responder) {
    call.traffic().refused();
    error.send(responder).await;
}
