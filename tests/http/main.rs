//! The HTTP server by itself: a small handler behind real sockets, on both drivers.

mod agrees_with_hyper;
mod back_pressure;
mod curl;
mod departure;
mod drain;
mod early_answers;
mod fairness;
mod footprint;
mod handler;
mod harness;
mod keep_alive;
mod limits;
mod listening;
mod panics;
mod readers;
mod refusals;
mod streaming;
mod tls;
