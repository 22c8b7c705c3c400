//! The inputs of a body that may hold many, as far as it has arrived.

use std::sync::Arc;

use ::http::StatusCode;

use super::answer::status_of_one;
use super::content::Content;
use super::form::Framing;
use super::lines::{Line, Lines};
use super::reader::Reader;
use crate::api::ApiError;
use crate::brokers::Destination;
use crate::engine::budget::Holding;
use crate::engine::publish::{Ingested, Place, Tally};

pub struct Source<'a> {
    content: Content<'a>,
    lines: Lines,
    partial_line: Holding,
    reader: Reader<'a>,
    /// What a long line came to, if it was no list.
    surveyed: Option<Box<Ingested>>,
    has_arrived: bool,
    inputs: u64,
}

impl<'a> Source<'a> {
    pub fn of_lines(content: Content<'a>, reader: Reader<'a>) -> Self {
        let cut = if reader.form().framing == Framing::Records { Lines::of_records } else { Lines::new };
        let lines = cut(reader.max_document_bytes());
        Self { content, lines, partial_line: Holding::default(), reader, surveyed: None, has_arrived: false, inputs: 0 }
    }

    /// For a body that has been read whole, and is a list that `reader` has opened.
    pub fn of_elements(content: Content<'a>, reader: Reader<'a>) -> Self {
        Self { has_arrived: true, ..Self::of_lines(content, reader) }
    }

    /// `None` when all that has arrived has been given.
    #[inline]
    pub fn next_input(&mut self) -> Option<(&Arc<Destination>, Ingested)> {
        let input = loop {
            if let Some(element) = self.reader.next_element() {
                break element;
            }
            if let Some(input) = self.surveyed.take() {
                break *input;
            }
            if self.reader.is_surveying() {
                return None;
            }
            let Line { number, content } = self.lines.next_line()?;
            let Some(content) = content else { break self.reader.skip_long_line(number) };
            if let Some(input) = self.reader.open(content, Some(number)) {
                break input;
            }
        };
        self.inputs += 1;
        Some((self.reader.destination(), input))
    }

    /// Waits for more of the body, once [`Self::next_input`] has given `None`. Cancel-safe. After
    /// an error, the line that was cut short is never given.
    pub async fn receive(&mut self) -> Result<(), ApiError> {
        if self.reader.is_surveying() {
            self.surveyed = self.reader.surveyed().await.map(Box::new);
            return Ok(());
        }
        self.partial_line.set(self.lines.partial_bytes())?;
        match self.content.next().await? {
            Some(piece) => self.lines.feed(piece),
            None => {
                self.lines.end();
                self.has_arrived = true;
            }
        }
        Ok(())
    }

    /// Whether [`Self::receive`] has nothing more to wait for.
    pub fn has_arrived(&self) -> bool {
        self.has_arrived && !self.reader.is_surveying()
    }

    /// How many inputs have been given.
    pub fn inputs(&self) -> u64 {
        self.inputs
    }

    /// The first input that has not been given.
    pub fn next_place(&self) -> Place {
        let is_cut = self.reader.form().framing != Framing::Whole;
        let next_line = Place { line: is_cut.then(|| self.lines.next_number()), index: None };
        self.surveyed.as_ref().map(|input| input.place).or(self.reader.unfinished()).unwrap_or(next_line)
    }

    /// Whether this may yet prove to be one event that is too large, whose status must say so.
    pub fn is_status_open(&self) -> bool {
        self.may_be_single() && self.lines.is_skipping()
    }

    /// The status of an answer that is sent whole, once every input has its result.
    pub fn status(&self, tally: Tally) -> StatusCode {
        if self.may_be_single() {
            return status_of_one(tally);
        }
        StatusCode::OK
    }

    pub async fn discard(&mut self) {
        self.content.discard().await;
    }

    /// Many senders chunk their one event, and end it with a line break.
    fn may_be_single(&self) -> bool {
        self.reader.form().framing == Framing::LikelyLines && self.inputs == 1
    }
}
