//! What is particular to Kafka, against a real server. The conformance suite has what all brokers share.
#![cfg(feature = "kafka")]

mod cluster;
mod exactly_once;
mod groups;
mod outages;
mod publishing;
mod reading;
mod rebalances;
mod refusals;
mod rig;
mod security;
mod settings;
mod transactions;
