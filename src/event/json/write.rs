//! Writing JSON straight into a buffer.

/// Appends the members of one object.
pub struct ObjectWriter<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
}

impl<'a> ObjectWriter<'a> {
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { start: out.len(), out }
    }

    /// Goes on with an object that fills `out` and was never ended.
    pub fn resume(out: &'a mut Vec<u8>) -> Self {
        Self { start: 0, out }
    }

    #[inline]
    pub fn text(&mut self, name: &str, value: &str) {
        if needs_escapes(name.as_bytes()) || needs_escapes(value.as_bytes()) {
            return write_string(value, self.member(name));
        }
        self.out.reserve(name.len() + value.len() + 6);
        self.out.extend_from_slice(if self.out.len() == self.start { b"{\"" } else { b",\"" });
        self.out.extend_from_slice(name.as_bytes());
        self.out.extend_from_slice(b"\":\"");
        self.out.extend_from_slice(value.as_bytes());
        self.out.push(b'"');
    }

    /// `value` must be valid JSON.
    pub fn json(&mut self, name: &str, value: &str) {
        self.member(name).extend_from_slice(value.as_bytes());
    }

    /// Writes the name, and leaves the value to the caller.
    #[inline]
    pub fn member(&mut self, name: &str) -> &mut Vec<u8> {
        self.out.push(if self.out.len() == self.start { b'{' } else { b',' });
        write_string(name, self.out);
        self.out.push(b':');
        self.out
    }

    pub fn end(self) {
        self.out.extend_from_slice(if self.out.len() == self.start { b"{}" } else { b"}" });
    }
}

#[inline]
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    if needs_escapes(text.as_bytes()) {
        return serde_json::to_writer(out, text).expect("writing to memory cannot fail");
    }
    out.reserve(text.len() + 2);
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

/// Puts the valid JSON in `out[start..]` on one line: it has line breaks only between tokens.
pub fn remove_line_breaks(out: &mut Vec<u8>, start: usize) {
    if let Some(first) = memchr::memchr2(b'\n', b'\r', &out[start..]) {
        let rest = out.split_off(start + first);
        rest.split(|byte| matches!(byte, b'\n' | b'\r')).for_each(|piece| out.extend_from_slice(piece));
    }
}

/// Looks at eight bytes a step, since attributes are too short for a vector loop.
#[inline(always)]
fn needs_escapes(text: &[u8]) -> bool {
    const ONES: u64 = u64::MAX / 0xff;
    let any_below = |word: u64, bound: u8| word.wrapping_sub(ONES * u64::from(bound)) & !word & (ONES * 0x80);
    let any_equal = |word: u64, byte: u8| any_below(word ^ (ONES * u64::from(byte)), 1);
    let special = |bytes: &[u8; 8]| {
        let word = u64::from_ne_bytes(*bytes);
        (any_below(word, b' ') | any_equal(word, b'"') | any_equal(word, b'\\')) != 0
    };
    match text.last_chunk() {
        Some(last) => special(last) || text.as_chunks().0.iter().any(special),
        None => text.iter().any(|byte| matches!(byte, ..b' ' | b'"' | b'\\')),
    }
}
