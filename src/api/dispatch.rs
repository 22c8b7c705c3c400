//! Takes each request to what answers it.

use std::rc::Rc;

use ::http::header::ALLOW;
use ::http::request::Parts;
use ::http::{HeaderMap, HeaderValue, Method, StatusCode};

use super::access::{Caller, Principal};
use super::call::Admission;
use super::options::{Given, Side};
use super::shard::Found;
use super::{ApiError, Call, JSON, Shard, console, consume, ingest};
use crate::engine::ConnectionState;
use crate::http::{Handler, Request, Responder};

/// One listener of one shard.
pub struct Door {
    pub shard: Rc<Shard>,
}

impl Handler for Door {
    async fn handle(&self, request: Request, mut responder: Responder) {
        let Some(found) = self.shard.find(request.head.uri.path()) else {
            return Box::pin(self.other(request, responder)).await;
        };
        let traffic = found.local.route.traffic.clone();
        traffic.on_shard(self.shard.index()).request();
        match self.admit(found, &request.head, responder.headers()) {
            Ok(call) if request.head.method == Method::GET => consume::serve(call, request, responder).await,
            Ok(call) => Box::pin(ingest::serve(call, request, responder)).await,
            Err(error) => {
                traffic.on_shard(self.shard.index()).refused();
                Box::pin(error.send(responder)).await;
            }
        }
    }
}

impl Door {
    fn admit(&self, found: Found, head: &Parts, headers: &mut HeaderMap) -> Result<Call, ApiError> {
        let Found { local, path, parameters } = found;
        let rights = local.route.allow;
        let seat = match head.method {
            Method::POST => rights.require(Side::Publish).map(|()| None)?,
            Method::GET => Some(self.shard.gateway().seat(self.shard.site().limits.max_subscriptions)?),
            _ => {
                headers.insert(ALLOW, HeaderValue::from_static("GET, POST"));
                return Err(ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "use GET or POST"));
            }
        };
        let shard = Rc::clone(&self.shard);
        let admission = Admission { shard, local, path, parameters: parameters?, caller: Caller, rights, _seat: seat };
        Ok(Call::new(admission, Given::read(head)?))
    }

    async fn other(&self, request: Request, responder: Responder) {
        let path = request.head.uri.path().to_owned();
        let ready = self.shard.site().connections.iter().all(|c| c.health().state == ConnectionState::Connected);
        match (path.as_str(), path.strip_prefix("/subscriptions/")) {
            (_, Some(id)) => consume::command(id, |_| Ok(Principal), request, responder).await,
            ("/", _) => console::serve(responder).await,
            ("/readyz", _) if !ready => ApiError::unavailable("a connection is down").send(responder).await,
            ("/healthz" | "/readyz", _) => responder.send(StatusCode::OK, JSON, "{\"status\":\"ok\"}\n".into()).await,
            _ => ApiError::not_found("no route has this path").send(responder).await,
        }
    }
}
