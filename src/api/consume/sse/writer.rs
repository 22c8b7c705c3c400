//! A subscription's steps as server-sent events, and which of them carry an `id:`.

use super::CONTENT_TYPE;
use super::blocks::{Notice, OWN_PREFIX, WITH_ID, WITHOUT_ID, write_event_id, write_id, write_notice};
use crate::api::ApiError;
use crate::api::consume::ndjson::write_array;
use crate::api::consume::stream::Dialect;
use crate::brokers::InvalidOption;
use crate::engine::token::{self, Bookmark};
use crate::engine::{ConsumePlan, Encoding, Parcel, Step};

/// Up to so many partitions every event has its token, so that a resume repeats nothing. A token for more is
/// larger than most events, and a client keeps the last id over those that have none.
const MAX_PARTITIONS_FOR_EVERY_ID: usize = 64;
/// Past that, so many times its own size must follow an id before the next.
const EVENT_BYTES_PER_ID_BYTE: usize = 3;

pub struct Writer {
    /// Writes no id.
    encoding: Encoding,
    ids: Ids,
    /// The client forgets an id that comes in a block without data.
    ids_need_data: bool,
    bytes_until_id: usize,
    /// The last event, if it went without its token.
    without_token: Option<Parcel>,
}

#[derive(Clone, Copy, PartialEq)]
enum Ids {
    Positions,
    Events,
    None,
}

impl Writer {
    pub fn new(plan: &ConsumePlan, has_positions: bool, ids_need_data: bool) -> Self {
        let ids = match (plan.ids, has_positions) {
            (true, true) => Ids::Positions,
            (true, false) => Ids::Events,
            (false, _) => Ids::None,
        };
        Self { encoding: Encoding::new(&WITHOUT_ID, plan), ids, ids_need_data, bytes_until_id: 0, without_token: None }
    }

    /// Appends a block that only moves the client's last id.
    pub fn write_lone_id(&mut self, id: &str, out: &mut Vec<u8>) {
        if self.ids_need_data {
            write_notice(Notice::Position, Some(id), b"{}", out);
        } else {
            write_id(id, out);
            out.push(b'\n');
        }
        (self.bytes_until_id, self.without_token) = (id.len() * EVENT_BYTES_PER_ID_BYTE, None);
    }

    fn write_event(&mut self, parcel: &Parcel, out: &mut Vec<u8>) -> Result<(), InvalidOption> {
        let encoding = self.encoding;
        if self.ids == Ids::None || is_wide(parcel) {
            return self.write_block(parcel, out, |out| parcel.write(&encoding, out));
        }
        // With the id in the layout, a feed makes it once for all of its readers.
        self.without_token = None;
        parcel.write(&encoding.with_layout(&WITH_ID), out)
    }

    /// A batch may mix types, so it has no name and reaches `onmessage`.
    fn write_batch(&mut self, parcels: &[Parcel], out: &mut Vec<u8>) -> Result<(), InvalidOption> {
        let (Some(last), encoding) = (parcels.last(), self.encoding) else { return Ok(()) };
        self.write_block(last, out, |out| {
            out.extend_from_slice(b"data: ");
            write_array(parcels, &encoding, out)?;
            out.extend_from_slice(b"\n\n");
            Ok(())
        })
    }

    /// Appends the id of the block's `last` event if one is due, and then the rest.
    fn write_block(
        &mut self,
        last: &Parcel,
        out: &mut Vec<u8>,
        write_rest: impl FnOnce(&mut Vec<u8>) -> Result<(), InvalidOption>,
    ) -> Result<(), InvalidOption> {
        match self.ids {
            Ids::None => {}
            Ids::Events => write_event_id(&last.event_id(), out),
            Ids::Positions if self.bytes_until_id > 0 && is_wide(last) => self.without_token = Some(last.clone()),
            Ids::Positions => {
                if let Some(token) = last.token()? {
                    write_id(&token, out);
                    (self.bytes_until_id, self.without_token) = (token.len() * EVENT_BYTES_PER_ID_BYTE, None);
                }
            }
        }
        let before = out.len();
        write_rest(out)?;
        self.bytes_until_id = self.bytes_until_id.saturating_sub(out.len() - before);
        Ok(())
    }

    /// Without positions the id holds only the topics, and no event's own id may take its place afterwards.
    fn write_reselection(&mut self, bookmark: &Bookmark, out: &mut Vec<u8>) -> Result<(), InvalidOption> {
        let mut id = token::encode(&bookmark.position, bookmark.reselection.as_ref())?;
        if self.ids != Ids::Positions {
            self.ids = Ids::None;
            id.insert_str(0, OWN_PREFIX);
        }
        self.write_lone_id(&id, out);
        Ok(())
    }
}

impl Dialect for Writer {
    fn content_type(&self) -> &'static str {
        CONTENT_TYPE
    }

    fn write_step(&mut self, step: &Step, out: &mut Vec<u8>) -> Result<(), InvalidOption> {
        let written = match step {
            Step::Events(parcels) => parcels.iter().try_for_each(|parcel| self.write_event(parcel, out)),
            Step::Batch(parcels) => self.write_batch(parcels, out),
            Step::Reselected(bookmark) => self.write_reselection(bookmark, out),
            Step::Heartbeat => {
                out.extend_from_slice(b": keep-alive\n\n");
                Ok(())
            }
            Step::End => Ok(()),
        };
        // A step that fails is not sent, so the last id must not cover it.
        written.inspect_err(|_| self.without_token = None)
    }

    fn write_end(&mut self, fault: Option<&ApiError>, out: &mut Vec<u8>) {
        if let Some(Ok(Some(token))) = self.without_token.take().map(|last| last.token()) {
            self.write_lone_id(&token, out);
        }
        if let Some(fault) = fault {
            write_notice(Notice::Error, None, &fault.json(), out);
        }
    }
}

fn is_wide(parcel: &Parcel) -> bool {
    parcel.partitions() > MAX_PARTITIONS_FOR_EVERY_ID
}
