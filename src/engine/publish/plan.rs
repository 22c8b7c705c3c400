//! A publishing call's options, parsed and checked before any broker is touched.

use std::sync::Arc;

use crate::brokers::Destination;
use crate::event::{ContentMode, DataType};

#[derive(Clone, Debug)]
pub struct PublishPlan {
    pub destination: Arc<Destination>,
    pub key: Option<String>,
    /// The `source`, `type` and `subject` options, where they were really given.
    pub source: Option<String>,
    pub event_type: Option<String>,
    pub subject: Option<String>,
    /// The source of events made from data when `source` is not given.
    pub route_source: Arc<str>,
    pub content_mode: ContentMode,
    pub data_type: Option<DataType>,
    pub lines: Option<bool>,
    /// `results=errors`
    pub errors_only: bool,
    pub transaction: bool,
}
