//! A command that has just run, and what it has cost.

use crate::args::Args;
use crate::table::Command;

/// The most that the protocol adds to a word, or to a request's words.
const MAX_FRAMING: usize = 25;

#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub(crate) command: &'a Command,
    pub(crate) args: Args<'a>,
    pub(crate) micros: u64,
    pub(crate) reply_bytes: u64,
}

impl Call<'_> {
    /// As an array of bulk strings, however it came.
    pub(crate) fn request_bytes(&self) -> u64 {
        let header = |number: usize| 4 + number.checked_ilog10().unwrap_or(0) as usize;
        let words = self.args.iter().map(|word| header(word.len()) + word.len() + 2);
        (header(self.args.len()) + words.sum::<usize>()) as u64
    }

    /// No less than [`Self::request_bytes`], and quicker.
    #[inline]
    pub(super) fn most_request_bytes(&self) -> u64 {
        let words: usize = self.args.iter().map(|word| word.len()).sum();
        (words + (self.args.len() + 1) * MAX_FRAMING) as u64
    }
}
