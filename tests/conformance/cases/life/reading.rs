//! Reading a stream that may repeat events and may fail, but must not skip one in silence.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use serde_json::{Value, json};
use testkit::{End, PATIENCE, Polled, Request, Subscriber, Transport, eventually, number};

use crate::fixture::Place;
use crate::rig::Rig;

/// The number of the events that only push others out of a broker's retention.
const FILLER: u64 = 888_888;

/// The events that have yet to come.
#[derive(Debug)]
pub struct Awaited {
    pub missing: BTreeSet<u64>,
    is_ordered: bool,
}

/// The code of the error that a call ended with.
pub type Told = String;

impl Awaited {
    pub fn in_order(numbers: Range<u64>) -> Self {
        Self { missing: numbers.collect(), is_ordered: true }
    }

    pub fn in_any_order(numbers: impl IntoIterator<Item = u64>) -> Self {
        Self { missing: numbers.into_iter().collect(), is_ordered: false }
    }

    /// Reads until all have come, or the stream says that it is not whole.
    #[track_caller]
    pub fn read(&mut self, subscriber: &mut Subscriber) -> Result<(), Told> {
        while let Some(&next) = self.missing.first() {
            let message = match subscriber.poll_message(PATIENCE) {
                Polled::Ready(message) => message.json(),
                other => panic!("no error was told, and {:?} never came: {other:?}", self.missing),
            };
            if message.get("specversion").is_none() {
                assert_eq!(subscriber.read_to_end(), (Vec::new(), End::Cut), "after {message}");
                return Err(code(&message));
            }
            let number = number(&message);
            let was_missing = self.missing.remove(&number);
            assert!(!(self.is_ordered && was_missing && number > next), "{number} came, and {next} was skipped");
        }
        Ok(())
    }

    /// As [`Self::read`], for a call that may be told in its head.
    #[track_caller]
    pub fn call(&mut self, request: &Request) -> Result<(), Told> {
        match request.try_subscribe(Transport::Ndjson) {
            Ok(mut subscriber) => self.read(&mut subscriber),
            Err(refusal) => {
                assert_eq!(refusal.status, 410, "{refusal:?}");
                Err(code(&refusal.json()))
            }
        }
    }

    /// Calls again when told of a loss, as a worker does.
    #[track_caller]
    pub fn call_until_whole(&mut self, request: &Request) {
        let is_whole = (0..3).any(|_| self.call(request).is_ok());
        assert!(is_whole, "every call failed, and {:?} never came", self.missing);
    }

    #[track_caller]
    pub fn expect_whole(mut self, subscriber: &mut Subscriber) {
        assert_eq!(self.read(subscriber), Ok(()), "{:?} never came", self.missing);
    }

    #[track_caller]
    pub fn expect_between(mut self, members: &mut [Subscriber]) {
        eventually("the members have every event between them", || {
            for member in &mut *members {
                while let Polled::Ready(message) = member.poll_message(Duration::from_millis(20)) {
                    self.missing.remove(&number(&message.json()));
                }
            }
            self.missing.is_empty()
        });
    }

    /// Whole, or ended by an error.
    #[track_caller]
    pub fn expect_no_silent_gap(mut self, subscriber: &mut Subscriber) {
        self.read(subscriber).ok();
    }
}

/// Has retention remove what has been published.
pub fn trim(rig: &Rig, place: &Place) {
    rig.life().trim(place, &|bytes| {
        let filler = json!({"n": FILLER, "pad": noise(bytes)});
        eventually("a filler is published", || rig.post(place, "").json(&filler).send().status == 200);
    });
}

/// Publishes to a place that has just changed, where a first try may fail.
pub fn publish_until_stored(rig: &Rig, place: &Place, numbers: Range<u64>) {
    let events = Vec::from_iter(numbers.map(|number| json!({"n": number})));
    eventually("the events are published", || {
        let response = rig.post(place, "").ndjson(&events).send();
        response.status == 200 && response.lines().iter().all(|result| result["published"] == true)
    });
}

/// Text that no compression shrinks by more than a quarter.
pub fn noise(bytes: usize) -> String {
    const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    let mut state = 1_u64;
    let letter = |_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        char::from(ALPHABET[(state >> 58) as usize])
    };
    (0..bytes).map(letter).collect()
}

#[track_caller]
fn code(error: &Value) -> Told {
    error["error"].as_str().unwrap_or_else(|| panic!("neither an event nor an error: {error}")).to_owned()
}
