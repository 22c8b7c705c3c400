//! Operating the gateway: limits, what it tells of itself, stopping and reloading.
#![allow(clippy::unwrap_used)]

#[cfg(feature = "redis")]
mod budget;
mod drain;
mod limits;
mod observability;
mod openapi;
mod reload;

use serde_json::Value;
use testkit::Gateway;

fn status(gateway: &Gateway) -> Value {
    gateway.get("/admin/status").send().json()
}
