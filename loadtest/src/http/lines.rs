//! Lines from a body that arrives in pieces.

#[derive(Default)]
pub struct Lines {
    unfinished: Vec<u8>,
}

impl Lines {
    /// Hands over each line that `piece` completes, without its newline.
    pub fn split(&mut self, piece: &[u8], mut line: impl FnMut(&[u8])) {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', piece) {
            if self.unfinished.is_empty() {
                line(&piece[start..end]);
            } else {
                self.unfinished.extend_from_slice(&piece[start..end]);
                line(&self.unfinished);
                self.unfinished.clear();
            }
            start = end + 1;
        }
        self.unfinished.extend_from_slice(&piece[start..]);
    }
}
