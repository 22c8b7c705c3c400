//! The mark that every event carries in its data, so that it is known again in any format and on any broker.

use std::sync::LazyLock;

use memchr::memmem::Finder;

/// What a tag's digits follow.
pub const MARKER: &str = "\"loadtest\":\"";
/// The digits of the run, the writer and the sequence number, which also make an event's id.
pub const ID_LENGTH: usize = 24;
pub const LENGTH: usize = ID_LENGTH + 16;

static FINDER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(MARKER));

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tag {
    /// Tells this run's events from whatever else a topic holds.
    pub run: u32,
    pub writer: u32,
    /// Counts from 0 for each writer.
    pub sequence: u32,
    /// When a paced event was due to be sent, by `pace::now`.
    pub due_ns: u64,
}

/// Finds the tags in a stream that arrives in pieces.
#[derive(Default)]
pub struct Scanner {
    /// The end of the last piece: too short for a whole tag, but perhaps the start of one.
    carry: Vec<u8>,
}

impl Tag {
    pub fn digits(self) -> [u8; LENGTH] {
        let words = [self.run, self.writer, self.sequence, (self.due_ns >> 32) as u32, self.due_ns as u32];
        let mut digits = [0; LENGTH];
        for (out, word) in digits.as_chunks_mut().0.iter_mut().zip(words) {
            *out = to_hex(word);
        }
        digits
    }

    /// The first tag in `text`.
    pub fn find(text: &[u8]) -> Option<Self> {
        Self::read(&text[FINDER.find(text)? + MARKER.len()..])
    }

    fn read(text: &[u8]) -> Option<Self> {
        let words = text.first_chunk::<LENGTH>()?.as_chunks().0;
        let word = |index: usize| from_hex(words[index]);
        let due_ns = u64::from(word(3)) << 32 | u64::from(word(4));
        Some(Self { run: word(0), writer: word(1), sequence: word(2), due_ns })
    }
}

impl Scanner {
    pub fn scan(&mut self, piece: &[u8], mut found: impl FnMut(Tag)) {
        const REACH: usize = MARKER.len() + LENGTH - 1;
        let carried = self.carry.len();
        self.carry.extend_from_slice(&piece[..piece.len().min(REACH)]);
        let straddling = FINDER.find(&self.carry).filter(|&at| at < carried).map(|at| &self.carry[at..]);
        for text in straddling.into_iter().chain(FINDER.find_iter(piece).map(|at| &piece[at..])) {
            Tag::read(&text[MARKER.len()..]).map(&mut found);
        }
        if piece.len() > REACH {
            self.carry.clear();
            self.carry.extend_from_slice(&piece[piece.len() - REACH..]);
        } else {
            self.carry.drain(..self.carry.len().saturating_sub(REACH));
        }
    }
}

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;

/// Eight digits at once: the baselines stamp and read a tag on every event, and it must not show in their CPU.
fn to_hex(word: u32) -> [u8; 8] {
    let mut nibbles = u64::from(word);
    nibbles = (nibbles | nibbles << 16) & 0x0000_ffff_0000_ffff;
    nibbles = (nibbles | nibbles << 8) & 0x00ff_00ff_00ff_00ff;
    nibbles = (nibbles | nibbles << 4) & (0x0f * EACH_BYTE);
    let letters = (nibbles + 6 * EACH_BYTE) >> 4 & EACH_BYTE;
    (nibbles + u64::from(b'0') * EACH_BYTE + letters * u64::from(b'a' - b'0' - 10)).to_be_bytes()
}

fn from_hex(digits: [u8; 8]) -> u32 {
    let digits = u64::from_be_bytes(digits);
    let mut nibbles = (digits & (0x0f * EACH_BYTE)) + (digits >> 6 & EACH_BYTE) * 9;
    nibbles = (nibbles | nibbles >> 4) & 0x00ff_00ff_00ff_00ff;
    nibbles = (nibbles | nibbles >> 8) & 0x0000_ffff_0000_ffff;
    (nibbles | nibbles >> 16) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_are_ordinary_hexadecimal() {
        for word in [0, 9, 10, 0x0123_4567, 0x89ab_cdef, u32::MAX] {
            assert_eq!(to_hex(word), format!("{word:08x}").as_bytes());
            assert_eq!(from_hex(to_hex(word)), word);
        }
    }

    #[test]
    fn each_tag_is_found_once_however_the_stream_is_cut() {
        let tags: Vec<_> = (0..5).map(|sequence| Tag { run: 7, writer: 1, sequence, due_ns: u64::MAX - 3 }).collect();
        let stream: Vec<u8> =
            tags.iter().flat_map(|tag| [b"{", MARKER.as_bytes(), &tag.digits(), b"\"}\n"].concat()).collect();
        for size in 1..=stream.len() {
            let (mut scanner, mut found) = (Scanner::default(), Vec::new());
            stream.chunks(size).for_each(|piece| scanner.scan(piece, |tag| found.push(tag)));
            assert_eq!(found, tags, "pieces of {size}");
        }
    }
}
