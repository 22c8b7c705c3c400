//! The ids of entries and messages.

use pulsar::proto::MessageIdData;
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntryId {
    pub ledger: u64,
    pub entry: u64,
}

/// A message id as the Java client prints it: `ledger:entry:partition`, and `:index` within a batch.
pub struct IdText(SmallVec<[u8; 64]>);

impl From<&MessageIdData> for EntryId {
    fn from(id: &MessageIdData) -> Self {
        Self { ledger: id.ledger_id, entry: id.entry_id }
    }
}

impl From<EntryId> for MessageIdData {
    fn from(id: EntryId) -> Self {
        Self { ledger_id: id.ledger, entry_id: id.entry, ..Self::default() }
    }
}

impl IdText {
    pub fn new(id: EntryId, partition: i64, index: Option<u32>) -> Self {
        let mut text = SmallVec::new();
        for number in [id.ledger as i64, id.entry as i64, partition].into_iter().chain(index.map(i64::from)) {
            text.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
            text.push(b':');
        }
        text.pop();
        Self(text)
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("digits and colons are UTF-8")
    }
}
