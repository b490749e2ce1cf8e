//! Strings in their three encodings.
//!
//! Reading on may move a stream's window, so a string is first read as a [`Span`], and borrowed
//! once its whole item is at hand.

use super::{Input, Source};
use crate::format::prefix;
use crate::{Cause, Element, Error, lzf};

#[derive(Clone, Copy)]
pub(crate) enum Span {
    Int(i64),
    Input { offset: u64, len: usize },
    Expanded { start: usize, len: usize },
}

pub(crate) struct Strings<S> {
    pub(crate) input: Input<S>,
    /// Decompressed strings take the first `used` bytes.
    expanded: Vec<u8>,
    used: usize,
    pub(super) max_expanded_len: usize,
}

impl<S: Source> Strings<S> {
    pub(crate) fn new(input: Input<S>) -> Self {
        Self { input, expanded: Vec::new(), used: 0, max_expanded_len: usize::MAX }
    }

    /// Ends the life of all spans.
    #[inline(always)]
    pub(crate) fn release(&mut self) {
        self.input.release();
        self.used = 0;
    }

    #[inline(always)]
    pub(crate) fn read(&mut self) -> Result<Span, Error> {
        let input = &mut self.input;
        Ok(match input.byte()? {
            prefix::INT_8 => Span::Int(i8::from_le_bytes(input.array()?).into()),
            prefix::INT_16 => Span::Int(i16::from_le_bytes(input.array()?).into()),
            prefix::INT_32 => Span::Int(i32::from_le_bytes(input.array()?).into()),
            prefix::LZF => self.expand()?,
            first => {
                let len = size(input.length_from(first)?);
                let offset = input.offset();
                input.take(len)?;
                Span::Input { offset, len }
            }
        })
    }

    /// Steps over a string without decompressing it.
    #[inline(always)]
    pub(super) fn skip(&mut self) -> Result<(), Error> {
        let input = &mut self.input;
        let len = match input.byte()? {
            prefix::INT_8 => 1,
            prefix::INT_16 => 2,
            prefix::INT_32 => 4,
            prefix::LZF => {
                let compressed = input.length()?;
                input.length()?;
                compressed
            }
            first => input.length_from(first)?,
        };
        input.take(size(len)).map(drop)
    }

    #[inline(always)]
    pub(crate) fn element(&self, span: Span) -> Element<'_> {
        match span {
            Span::Int(number) => Element::Int(number),
            _ => Element::Bytes(self.blob(span)),
        }
    }

    /// The bytes of a binary structure. No structure is an integer's text, so that gives none.
    #[inline(always)]
    pub(super) fn blob(&self, span: Span) -> &[u8] {
        match span {
            Span::Int(_) => &[],
            Span::Input { offset, len } => self.input.passed(offset, len),
            Span::Expanded { start, len } => &self.expanded[start..start + len],
        }
    }

    /// Reads a string as text, in place of what `out` holds.
    #[inline(always)]
    pub(crate) fn read_into(&mut self, out: &mut Vec<u8>) -> Result<(), Error> {
        let span = self.read()?;
        out.clear();
        match self.element(span) {
            Element::Bytes(bytes) => out.extend_from_slice(bytes),
            number => out.extend_from_slice(&number.text()),
        }
        Ok(())
    }

    fn expand(&mut self) -> Result<Span, Error> {
        let offset = self.input.offset() - 1;
        let compressed = size(self.input.length()?);
        let len = size(self.input.length()?);
        let (start, bytes) = (self.used, self.input.take(compressed)?);
        if len > self.max_expanded_len && lzf::measure(bytes) == Some(len) {
            return Err(Error::new(offset, Cause::Expands(len)));
        }
        lzf::decompress(bytes, len, &mut self.expanded, start)
            .map_err(|cause| Error::new(offset, cause))?;
        self.used += len;
        Ok(Span::Expanded { start, len })
    }
}

/// A length beyond the address space stays one that no input can satisfy.
#[inline(always)]
fn size(len: u64) -> usize {
    len.try_into().unwrap_or(usize::MAX)
}
