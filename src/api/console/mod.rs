//! The web console.

use ::http::StatusCode;

use crate::http::Responder;

const PAGE: &str = "<!doctype html><title>Sluicegate</title><a href=\"admin/status\">Status</a>\n";

pub async fn serve(responder: Responder) {
    responder.send(StatusCode::OK, "text/html; charset=utf-8", PAGE.into()).await;
}
