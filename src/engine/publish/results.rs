//! Result lines, written by hand: there is one for every event.

use std::ops::AddAssign;

use super::{Place, Reason, Rejection};
use crate::brokers::Outcome;
use crate::event::json::{ObjectWriter, write_string};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub published: u64,
    pub failed: u64,
    /// Why the last event failed that was itself at fault, and so would fail again.
    pub rejection: Option<Reason>,
}

/// Appends result lines to a buffer, and counts them.
pub(super) struct ResultWriter<'a> {
    out: &'a mut Vec<u8>,
    errors_only: bool,
    pub tally: Tally,
}

impl Tally {
    pub fn total(self) -> u64 {
        self.published + self.failed
    }

    /// The last line under `results=errors`.
    pub fn write_summary(self, out: &mut Vec<u8>) {
        let Self { published, failed, .. } = self;
        out.extend_from_slice(
            format!("{{\"summary\":{{\"published\":{published},\"failed\":{failed}}}}}\n").as_bytes(),
        );
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.published += other.published;
        self.failed += other.failed;
        self.rejection = other.rejection.or(self.rejection);
    }
}

impl<'a> ResultWriter<'a> {
    pub fn new(out: &'a mut Vec<u8>, errors_only: bool) -> Self {
        Self { out, errors_only, tally: Tally::default() }
    }

    /// Makes room for so many lines of the usual length.
    pub fn expect(&mut self, results: usize) {
        if !self.errors_only {
            self.out.reserve(results * 144);
        }
    }

    #[inline]
    pub fn outcome(&mut self, id: &str, place: Place, outcome: &Outcome) {
        match outcome {
            Outcome::Stored(details) => {
                self.tally.published += 1;
                if !self.errors_only {
                    self.out.extend_from_slice(b"{\"published\":true,\"id\":");
                    write_string(id, self.out);
                    self.out.extend_from_slice(b",\"details\":{");
                    self.out.extend_from_slice(details.members());
                    self.out.extend_from_slice(b"}}\n");
                }
            }
            Outcome::Refused(cause) => self.failure(Some(id), "publish_error", cause, false, place),
            Outcome::TooLarge(cause) => self.reject(Some(id), Reason::TooLarge, cause, place),
            Outcome::Invalid(cause) => self.reject(Some(id), Reason::BadOption, cause, place),
            Outcome::Unknown(cause) => self.failure(Some(id), "publish_error", cause, true, place),
        }
    }

    pub fn rejection(&mut self, rejection: &Rejection, place: Place) {
        self.reject(None, rejection.reason, &rejection.description, place);
    }

    fn reject(&mut self, id: Option<&str>, reason: Reason, description: &str, place: Place) {
        self.tally.rejection = Some(reason);
        self.failure(id, reason.code(), description, false, place);
    }

    fn failure(&mut self, id: Option<&str>, code: &str, description: &str, maybe_published: bool, place: Place) {
        self.tally.failed += 1;
        let mut result = ObjectWriter::new(self.out);
        result.json("published", "false");
        if let Some(id) = id {
            result.text("id", id);
        }
        result.text("error", code);
        result.text("error_description", description);
        if maybe_published {
            result.json("maybe_published", "true");
        }
        if let Some(line) = place.line {
            result.json("line", itoa::Buffer::new().format(line.get()));
        }
        if let Some(index) = place.index {
            result.json("index", itoa::Buffer::new().format(index));
        }
        result.end();
        self.out.push(b'\n');
    }
}
