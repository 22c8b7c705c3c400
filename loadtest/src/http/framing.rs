//! Where a response's body ends.

use anyhow::{Context, Result, ensure};

/// What comes next.
pub enum Framing {
    Length(u64),
    UntilClose,
    /// A chunk's size line, with the size so far.
    Size(u64),
    Chunk(u64),
    /// The line end after a chunk, which may be the empty last one.
    ChunkEnd {
        is_last: bool,
    },
}

impl Framing {
    pub fn of(status: u16, headers: &[httparse::Header<'_>]) -> Result<Self> {
        let find = |name| headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
        Ok(match (find("transfer-encoding"), find("content-length")) {
            _ if status == 204 => Self::Length(0),
            (Some(_), _) => Self::Size(0),
            (None, Some(length)) => Self::Length(str::from_utf8(length.value)?.parse()?),
            (None, None) => Self::UntilClose,
        })
    }

    pub fn has_ended(&self) -> bool {
        matches!(self, Self::Length(0))
    }

    /// Hands over the body's bytes in `input`, and says how much of it belonged to this response.
    pub fn decode(&mut self, input: &[u8], piece: &mut impl FnMut(&[u8])) -> Result<usize> {
        let mut used = 0;
        while used < input.len() && !self.has_ended() {
            let rest = &input[used..];
            let mut hand_over = |most: u64| {
                let length = most.min(rest.len() as u64);
                piece(&rest[..length as usize]);
                (length as usize, most - length)
            };
            let (length, next) = match (&*self, rest[0]) {
                (Self::UntilClose, _) => (hand_over(u64::MAX).0, Self::UntilClose),
                (&Self::Length(left), _) => {
                    let (length, left) = hand_over(left);
                    (length, Self::Length(left))
                }
                (&Self::Chunk(left), _) => match hand_over(left) {
                    (length, 0) => (length, Self::ChunkEnd { is_last: false }),
                    (length, left) => (length, Self::Chunk(left)),
                },
                (_, b'\r') => {
                    used += 1;
                    continue;
                }
                (Self::Size(0), b'\n') => (1, Self::ChunkEnd { is_last: true }),
                (&Self::Size(size), b'\n') => (1, Self::Chunk(size)),
                (&Self::Size(size), byte) => {
                    let digit = char::from(byte).to_digit(16).context("a chunk's size is not hexadecimal")?;
                    (1, Self::Size(size << 4 | u64::from(digit)))
                }
                (&Self::ChunkEnd { is_last }, byte) => {
                    ensure!(byte == b'\n', "a chunk is longer than its size says");
                    (1, if is_last { Self::Length(0) } else { Self::Size(0) })
                }
            };
            (used, *self) = (used + length, next);
        }
        Ok(used)
    }

    pub fn close(&mut self) -> Result<()> {
        ensure!(matches!(self, Self::UntilClose), "the server closed the connection in the middle of a response");
        *self = Self::Length(0);
        Ok(())
    }
}
