//! gzip, deflate and zstd as a stream, in pieces of bounded size.

use std::io;

use bytes::{Buf, Bytes};
use flate2::{Decompress, FlushDecompress, Status};
use zstd::stream::raw::{self, DParameter, InBuffer, Operation, OutBuffer};

const PIECE_BYTES: usize = 64 * 1024;
const GZIP_WINDOW_BITS: u8 = 15;
/// 8 MiB, the most that `Content-Encoding: zstd` may ask of a decoder.
const ZSTD_WINDOW_BITS: u32 = 23;

pub struct Decompressor {
    codec: Codec,
    input: Bytes,
    /// A gzip member or a zstd frame has begun and not ended.
    is_open: bool,
    /// Reported after the piece that came before it.
    fault: Option<io::Error>,
}

enum Codec {
    Gzip(Decompress),
    Deflate(Decompress),
    Zstd(raw::Decoder<'static>),
}

impl Decompressor {
    pub fn gzip() -> Self {
        Self::new(Codec::Gzip(Decompress::new_gzip(GZIP_WINDOW_BITS)))
    }

    /// What HTTP calls deflate is the zlib format.
    pub fn deflate() -> Self {
        Self::new(Codec::Deflate(Decompress::new(true)))
    }

    pub fn zstd() -> io::Result<Self> {
        let mut decoder = raw::Decoder::new()?;
        decoder.set_parameter(DParameter::WindowLogMax(ZSTD_WINDOW_BITS))?;
        Ok(Self::new(Codec::Zstd(decoder)))
    }

    pub fn name(&self) -> &'static str {
        match self.codec {
            Codec::Gzip(_) => "gzip",
            Codec::Deflate(_) => "deflate",
            Codec::Zstd(_) => "zstd",
        }
    }

    /// Call it only once [`Self::next_piece`] has given `None`.
    pub fn feed(&mut self, input: Bytes) {
        self.input = input;
    }

    /// Whether the input may end here.
    pub fn is_complete(&self) -> bool {
        !self.is_open
    }

    /// `None` when it needs more input.
    pub fn next_piece(&mut self) -> io::Result<Option<Bytes>> {
        let mut piece = Vec::with_capacity(PIECE_BYTES);
        while self.fault.is_none() && piece.len() < piece.capacity() && (self.is_open || !self.input.is_empty()) {
            let before = (self.input.len(), piece.len());
            self.fault = self.step(&mut piece).err();
            if before == (self.input.len(), piece.len()) {
                break;
            }
        }
        if piece.is_empty() {
            return self.fault.take().map_or(Ok(None), Err);
        }
        // Messages keep the buffer alive, and count only their own part of it.
        piece.shrink_to_fit();
        Ok(Some(piece.into()))
    }

    fn new(codec: Codec) -> Self {
        Self { codec, input: Bytes::new(), is_open: false, fault: None }
    }

    fn step(&mut self, piece: &mut Vec<u8>) -> io::Result<()> {
        let is_gzip = matches!(self.codec, Codec::Gzip(_));
        let (taken, has_ended) = match &mut self.codec {
            Codec::Gzip(member) | Codec::Deflate(member) => {
                let before = member.total_in();
                let status = member.decompress_vec(&self.input, piece, FlushDecompress::None)?;
                let taken = (member.total_in() - before) as usize;
                if status == Status::StreamEnd {
                    *member = if is_gzip { Decompress::new_gzip(GZIP_WINDOW_BITS) } else { Decompress::new(true) };
                }
                (taken, status == Status::StreamEnd)
            }
            Codec::Zstd(decoder) => {
                let (mut input, filled) = (InBuffer::around(&self.input), piece.len());
                let wanted = decoder.run(&mut input, &mut OutBuffer::around_pos(piece, filled))?;
                (input.pos(), wanted == 0)
            }
        };
        self.input.advance(taken);
        self.is_open = !has_ended;
        Ok(())
    }
}
