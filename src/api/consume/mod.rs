//! Every GET on a route, and the commands to its streams.

use ::http::request::Parts;

use super::{ApiError, Call, Principal, Transport};
use crate::http::{Request, Responder};

pub async fn serve(_call: Call, _request: Request, responder: Responder) {
    ApiError::not_found("consuming is not built yet").send(responder).await;
}

pub fn transport(_head: &Parts) -> Transport {
    Transport::Ndjson
}

pub async fn command(
    _id: &str,
    _authenticate: impl FnOnce(&str) -> Result<Principal, ApiError>,
    _request: Request,
    responder: Responder,
) {
    ApiError::not_found("commands are not built yet").send(responder).await;
}
