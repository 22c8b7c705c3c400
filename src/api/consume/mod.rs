//! `GET` on a route, as NDJSON, server-sent events or a WebSocket, and the commands that steer it.

mod command;
mod inbox;
mod ndjson;
mod sse;
mod stream;
mod websocket;

use ::http::header::{ACCEPT, HeaderMap, HeaderName, UPGRADE};
use ::http::request::Parts;
pub use inbox::command;

use super::{ApiError, Call, Transport};
use crate::http::{Request, Responder};

pub fn transport(head: &Parts) -> Transport {
    if lists(&head.headers, UPGRADE, "websocket") {
        Transport::WebSocket
    } else if lists(&head.headers, ACCEPT, "text/event-stream") {
        Transport::Sse
    } else {
        Transport::Ndjson
    }
}

/// The setting up and the streaming are boxed apart, so that an idle stream holds only the latter.
pub fn serve(call: Call, request: Request, responder: Responder) -> impl Future<Output = ()> {
    let opening = Box::pin(async move {
        match transport(&request.head) {
            Transport::Ndjson => ndjson::open(call, responder).await,
            Transport::Sse => sse::open(call, &request.head, responder).await,
            Transport::WebSocket => {
                Box::pin(websocket::serve(call, request, responder)).await;
                None
            }
        }
    });
    async move {
        let streaming = opening.await.map(|stream| Box::pin(stream.run()));
        if let Some(streaming) = streaming {
            streaming.await;
        }
    }
}

async fn refuse(call: &Call, error: ApiError, responder: Responder) {
    call.traffic().refused();
    error.send(responder).await;
}

/// Whether a header's comma-separated list has this item, whatever its case and parameters.
fn lists(headers: &HeaderMap, name: HeaderName, item: &str) -> bool {
    let values = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    let mut items = values.flat_map(|value| value.split(',')).filter_map(|listed| listed.split(';').next());
    items.any(|listed| listed.trim().eq_ignore_ascii_case(item))
}
