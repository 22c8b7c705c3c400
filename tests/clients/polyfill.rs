//! `event-source-polyfill`, which resumes by a query parameter and keeps only the ids that come with data.

use serde_json::json;
use testkit::{Gateway, required_env, unique};

use crate::program::{Program, node};

#[test]
#[ignore = "needs Node and Kafka"]
fn the_polyfill_gets_each_event_once_across_crashes_even_before_its_first() {
    let (kafka, target) = (required_env("TEST_KAFKA_URL"), format!("/events/{}", unique("orders")));
    let [shop, mut gateway] = [(); 2].map(|()| Gateway::with_broker(&kafka));
    let place = |event_type: &str, n: u64| shop.publish(&format!("{target}?partition=0&type={event_type}"), &json!(n));
    place("order", 100);
    let mut page = Program::start(node("polyfill.cjs").arg(gateway.url(&format!("{target}?_=1"))));
    assert_eq!(page.read_line(), "open");

    for (n, (event_type, name)) in (0..).zip([("order", "order"), ("error", "event.error"), ("open", "event.open")]) {
        gateway.kill();
        place(event_type, n);
        gateway.restart();
        // A gateway that has not reached its broker yet opens a stream too, and tells it to come back.
        let heard = std::iter::repeat_with(|| page.read_line()).find(|line| line != "open");
        assert_eq!(heard, Some(format!("{name} {n}")));
    }
}
