//! What happens to a broker in its ordinary life, and the limits that it has.

use std::any::Any;

use serde_json::Value;
use testkit::Server;

use crate::fixture::{Fixture, Place};

/// A broker's capabilities decide which of these are called, so one that is needed and missing fails its trials.
pub trait Life: Fixture {
    /// Grows a place of two or more partitions to `total`. Needed with `partitions`.
    fn add_partitions(&self, _place: &Place, _total: u32) {
        panic!("a broker with partitions needs `add_partitions`");
    }

    /// Deletes the place with all that it holds, whoever is connected, and makes it again, empty.
    /// Needed with `positions` or acknowledgements.
    fn make_again(&self, _place: &Place) {
        panic!("a broker that stores events needs `make_again`");
    }

    /// Makes a place that [`Self::trim`] works on.
    fn create_trimmable(&self, place: &mut Place) {
        self.create(place);
    }

    /// Returns once retention has removed the events published so far, but for those that the broker keeps for a
    /// group or an attached reader. `fill` publishes one more event of so many bytes, which the cases pass over.
    /// Needed with `positions`.
    fn trim(&self, _place: &Place, _fill: &dyn Fn(usize)) {
        panic!("a broker with positions needs `trim`");
    }

    /// Makes a shared place of the kind that counts failed deliveries, and gives how many it allows, or `None` if the
    /// broker has no such limit. Needed with acknowledgements.
    fn create_with_delivery_limit(&self, _place: &mut Place) -> Option<u64> {
        panic!("a broker with acknowledgements needs `create_with_delivery_limit`");
    }

    /// Makes a place that refuses some events. It is shared where the broker has acknowledgements.
    fn create_strict(&self, place: &mut Place) -> Refusals;

    /// A private server for [`Self::create_strict`], where limits are set for a whole server.
    fn strict_server(&self) -> Option<Server> {
        None
    }

    /// Lines for the connection's table, where the limits of the `create_*` methods are set there.
    fn strict_settings(&self) -> String {
        String::new()
    }

    /// Starts servers that speak the broker's protocol, and cannot do its job. Needed outside the gateway.
    fn unfit_servers(&self) -> Vec<Unfit> {
        panic!("a broker with a server needs `unfit_servers`");
    }
}

/// What a strict place never takes. It takes small events with a `partitionkey`.
#[derive(Default)]
pub struct Refusals {
    /// Its limit on the size of a message. `None` if it has none, and then the gateway's own is tried.
    pub max_bytes: Option<usize>,
    /// Structured events that break another of its rules, each with a word that the reason must hold.
    pub invalid: Vec<(Value, &'static str)>,
}

pub struct Unfit {
    pub url: String,
    /// A word that each refusal must hold, such as `replica`.
    pub cause: &'static str,
    /// It can do all but groups: the gateway is ready, and `group` is a 400. Otherwise every call is a 503.
    pub lacks_only_groups: bool,
    /// Keeps the server running.
    pub _server: Box<dyn Any>,
}
