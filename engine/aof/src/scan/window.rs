//! A buffer that slides over a file. It reads rather than maps, as a live segment can shrink.

use amber_disk::{File, Result};
use memchr::memmem::Finder;

pub(crate) struct Window<'f> {
    file: &'f dyn File,
    /// Nothing at or past this offset is read.
    end: u64,
    read_size: usize,
    buffer: Vec<u8>,
    start: u64,
    filled: usize,
    bytes_read: u64,
}

impl<'f> Window<'f> {
    /// Small enough to stay in the processor's cache between reading, summing and parsing.
    pub(crate) const SEQUENTIAL: usize = 256 << 10;
    pub(super) const SCATTERED: usize = 8 << 10;

    pub(crate) fn new(file: &'f dyn File, end: u64, read_size: usize) -> Self {
        Self { file, end, read_size, buffer: Vec::new(), start: 0, filled: 0, bytes_read: 0 }
    }

    pub(super) fn end(&self) -> u64 {
        self.end
    }

    pub(super) fn bytes_read(&self) -> u64 {
        self.bytes_read
    }

    /// The bytes from `offset` on: at least `want` of them, unless the end comes first.
    pub(crate) fn at(&mut self, offset: u64, want: usize) -> Result<&[u8]> {
        let left = usize::try_from(self.end.saturating_sub(offset)).unwrap_or(usize::MAX);
        if left == 0 {
            return Ok(&[]);
        }
        let buffered_end = self.start + self.filled as u64;
        if offset < self.start || offset + want.min(left) as u64 > buffered_end {
            self.fill(offset, want.max(self.read_size).min(left))?;
        }
        Ok(&self.buffer[(offset - self.start) as usize..self.filled])
    }

    /// Where the next match is, from `offset` on.
    pub(super) fn find(&mut self, finder: &Finder, mut offset: u64) -> Result<Option<u64>> {
        let width = finder.needle().len();
        loop {
            let bytes = self.at(offset, width)?;
            if bytes.len() < width {
                return Ok(None);
            }
            match finder.find(bytes) {
                Some(index) => return Ok(Some(offset + index as u64)),
                None => offset += (bytes.len() + 1 - width) as u64,
            }
        }
    }

    fn fill(&mut self, offset: u64, len: usize) -> Result<()> {
        if self.buffer.len() < len {
            // The old content is not needed, so growing in place would copy it for nothing.
            self.buffer = Vec::new();
            self.buffer = vec![0; len];
        }
        self.filled = self.file.read_at(&mut self.buffer[..len], offset)?;
        self.start = offset;
        self.bytes_read += len as u64;
        if self.filled < len {
            self.end = offset + self.filled as u64;
        }
        Ok(())
    }
}

/// Where a file of `size` bytes ends once the zeros at its end are left out. At least `floor`.
pub(crate) fn end_before_zeros(file: &dyn File, size: u64, floor: u64) -> Result<u64> {
    const ZEROS: [u8; Window::SCATTERED] = [0; _];
    let (mut piece, mut end) = (ZEROS, size);
    while end > floor {
        let start = end.saturating_sub(piece.len() as u64).max(floor);
        let len = file.read_at(&mut piece[..(end - start) as usize], start)?;
        if piece[..len] != ZEROS[..len] {
            let zeros = piece[..len].iter().rev().take_while(|&&byte| byte == 0).count();
            return Ok(start + (len - zeros) as u64);
        }
        end = start;
    }
    Ok(floor)
}
