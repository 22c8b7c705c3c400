//! Every POST to a route.

use super::{ApiError, Call};
use crate::http::{Request, Responder};

pub async fn serve(_call: Call, _request: Request, responder: Responder) {
    ApiError::not_found("publishing is not built yet").send(responder).await;
}
