//! The bytes behind a message: three buffers, addressed as if they lay end to end.

use std::sync::Arc;

use bytes::Bytes;
use tinyvec::TinyVec;

#[derive(Clone, Debug, Default)]
pub(super) struct Parts {
    /// What all the events of one request have in common.
    frozen: Option<Arc<[u8]>>,
    /// The buffer that the message came in.
    shared: Bytes,
    /// Inline room for a fresh id or a content type, which is all that most events add.
    copied: TinyVec<[u8; 44]>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    start: u32,
    len: u32,
}

impl Parts {
    #[inline]
    pub fn over(shared: Bytes) -> Self {
        Self { shared, ..Self::default() }
    }

    /// Only while there are no spans.
    #[inline]
    pub fn share(&mut self, shared: Bytes) {
        self.shared = shared;
    }

    pub fn with_capacity(bytes: usize) -> Self {
        Self { copied: TinyVec::with_capacity(bytes), ..Self::default() }
    }

    /// Moves everything into the frozen buffer. Spans stay good.
    pub fn freeze(&mut self) {
        let frozen = if self.len() == self.copied.len() {
            Arc::from(&*self.copied)
        } else {
            [self.frozen(), &self.shared, &self.copied].concat().into()
        };
        *self = Self { frozen: Some(frozen), ..Self::default() };
    }

    /// The frozen buffer of `self`, followed by `shared`.
    pub fn frozen_over(&self, shared: Bytes) -> Self {
        assert!(self.shared.is_empty() && self.copied.is_empty(), "every span lies in the frozen buffer");
        Self { frozen: self.frozen.clone(), shared, copied: TinyVec::new() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.frozen().len() + self.shared.len() + self.copied.len()
    }

    pub fn whole_shared(&self) -> Span {
        Span::new(self.frozen().len(), self.shared.len())
    }

    /// Copies `part`, unless it is a slice of the shared buffer.
    #[inline(always)]
    pub fn keep(&mut self, part: &[u8]) -> Span {
        let offset = part.as_ptr().addr().wrapping_sub(self.shared.as_ptr().addr());
        if offset <= self.shared.len() && part.len() <= self.shared.len() - offset {
            return Span::new(self.frozen().len() + offset, part.len());
        }
        self.copy(part)
    }

    #[inline(always)]
    pub fn get(&self, span: Span) -> &[u8] {
        let (frozen, start) = (self.frozen(), span.start as usize);
        let (buffer, start) = match start.checked_sub(frozen.len()) {
            None => (frozen, start),
            Some(start) if start < self.shared.len() => (&self.shared[..], start),
            Some(start) => (&self.copied[..], start - self.shared.len()),
        };
        &buffer[start..start + span.len()]
    }

    /// A copy only if the span is not in the shared buffer.
    pub fn owned(&self, span: Span) -> Bytes {
        match (span.start as usize).checked_sub(self.frozen().len()) {
            Some(start) if start < self.shared.len() => self.shared.slice(start..start + span.len()),
            _ => Bytes::copy_from_slice(self.get(span)),
        }
    }

    #[inline]
    fn copy(&mut self, part: &[u8]) -> Span {
        let span = Span::new(self.len(), part.len());
        self.copied.extend_from_slice(part);
        span
    }

    #[inline]
    fn frozen(&self) -> &[u8] {
        self.frozen.as_deref().unwrap_or_default()
    }
}

impl Span {
    #[inline]
    fn new(start: usize, len: usize) -> Self {
        assert!(start + len <= u32::MAX as usize, "a message holds less than 4 GiB");
        Self { start: start as u32, len: len as u32 }
    }

    pub fn len(self) -> usize {
        self.len as usize
    }
}
