//! A run of samples in the order of their times, in the bytes that a dump has for it.

use super::gorilla::Coder;
use super::sample::canonical;
use super::{Encoding, InvalidSeries, Sample, SeriesOptions};
use crate::compaction::Relocate;

/// The bytes of a sample that is not compressed.
pub(super) const PLAIN_LEN: usize = 16;

#[derive(Debug, Clone)]
pub struct Chunk {
    bytes: Box<[u8]>,
    len: usize,
    /// Both are zero while it is empty.
    first: Sample,
    last: Sample,
    /// The state after the last sample, if it is compressed.
    coder: Option<Coder>,
}

impl Chunk {
    pub(super) fn new(encoding: Encoding, size: usize) -> Self {
        let none = Sample::default();
        let coder = (encoding == Encoding::Compressed).then(|| Coder::after_first(none));
        Self { bytes: vec![0; size].into(), len: 0, first: none, last: none, coder }
    }

    /// The chunks of a series that was given these samples in this order.
    pub fn split(options: &SeriesOptions, samples: &[Sample]) -> Result<Vec<Self>, InvalidSeries> {
        if !SeriesOptions::is_chunk_size(options.chunk_size) {
            return Err(InvalidSeries::ChunkSize);
        }
        if !samples.is_sorted_by(|earlier, later| earlier.time < later.time) {
            return Err(InvalidSeries::Chunks);
        }
        let mut chunks: Vec<Self> = Vec::new();
        for &sample in samples {
            if !chunks.last_mut().is_some_and(|chunk| chunk.push(sample)) {
                chunks.push(Self::filled(
                    options.encoding,
                    options.chunk_size,
                    [sample].into_iter(),
                ));
            }
        }
        Ok(chunks)
    }

    /// Reads `len` samples from saved bytes. Only a compressed chunk keeps its first one apart.
    pub(super) fn from_bytes(bytes: Box<[u8]>, len: usize, first: Option<Sample>) -> Option<Self> {
        if !bytes.len().is_multiple_of(8) {
            return None;
        }
        let start = first.filter(|_| len > 0).unwrap_or_default();
        let coder = first.map(|_| Coder::after_first(start));
        let mut reader = ChunkReader { bytes: &bytes, len, read: 0, first: start, coder };
        let first = reader.next().unwrap_or_default();
        let last =
            reader.try_fold(first, |last, sample| (sample.time > last.time).then_some(sample))?;
        let coder = reader.coder;
        (reader.read == len).then_some(Self { bytes, len, first, last, coder })
    }

    pub fn encoding(&self) -> Encoding {
        if self.coder.is_some() { Encoding::Compressed } else { Encoding::Uncompressed }
    }

    /// Its bytes, used or not.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Zero if it is empty.
    pub fn first(&self) -> Sample {
        self.first
    }

    /// Zero if it is empty.
    pub fn last(&self) -> Sample {
        self.last
    }

    pub fn samples(&self) -> impl Iterator<Item = Sample> + Clone {
        let coder = self.coder.map(|_| Coder::after_first(self.first));
        ChunkReader { bytes: &self.bytes, len: self.len, read: 0, first: self.first, coder }
    }

    /// From the last one at or before `time`. The bits can only be read forward, so this notes
    /// where pieces begin and unpacks one at a time: a query may have thousands of readers.
    pub(super) fn samples_back_from(&self, time: u64) -> impl Iterator<Item = Sample> {
        let piece_len = self.len.isqrt().max(1);
        let mut reader = self.samples().take_while(move |sample| sample.time <= time);
        let mut starts = vec![reader.clone()];
        while reader.nth(piece_len - 1).is_some() {
            starts.push(reader.clone());
        }
        let pieces = starts.into_iter().rev();
        pieces.flat_map(move |start| Vec::from_iter(start.take(piece_len)).into_iter().rev())
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn coder(&self) -> Option<&Coder> {
        self.coder.as_ref()
    }

    /// Adds a sample that is later than all others, and tells whether it fitted.
    pub(super) fn push(&mut self, sample: Sample) -> bool {
        let sample = Sample { value: canonical(sample.value), ..sample };
        match &mut self.coder {
            Some(coder) if self.len == 0 => *coder = Coder::after_first(sample),
            Some(coder) => {
                if !coder.write(&mut self.bytes, sample) {
                    return false;
                }
            }
            None => {
                let place = self.bytes[self.len * PLAIN_LEN..].first_chunk_mut::<PLAIN_LEN>();
                let Some(place) = place else { return false };
                place[..8].copy_from_slice(&sample.time.to_le_bytes());
                place[8..].copy_from_slice(&sample.value.to_le_bytes());
            }
        }
        if self.len == 0 {
            self.first = sample;
        }
        self.last = sample;
        self.len += 1;
        true
    }

    /// A chunk like this one, with other samples.
    pub(super) fn refilled(&self, samples: impl Iterator<Item = Sample>) -> Self {
        Self::filled(self.encoding(), self.size(), samples)
    }

    /// Its earlier and its later half, each with little room to spare.
    pub(super) fn halves(&self) -> [Self; 2] {
        let mut samples = self.samples();
        let earlier = self.refilled(samples.by_ref().take(self.len.div_ceil(2)));
        [earlier, self.refilled(samples)].map(Self::shrunk)
    }

    /// Sizes grow and shrink by Redis's steps, so that a log builds the same chunks in both servers.
    fn filled(encoding: Encoding, size: usize, samples: impl Iterator<Item = Sample>) -> Self {
        let growth = if encoding == Encoding::Compressed { 32 } else { PLAIN_LEN };
        let mut chunk = Self::new(encoding, size);
        for sample in samples {
            while !chunk.push(sample) {
                chunk.resize(chunk.size() + growth);
            }
        }
        chunk
    }

    fn shrunk(mut self) -> Self {
        let size = match &self.coder {
            Some(coder) => {
                let used = coder.bits_used.div_ceil(8) as usize;
                (used + 2).next_multiple_of(8).min(self.size())
            }
            None => self.len * PLAIN_LEN,
        };
        self.resize(size);
        self
    }

    fn resize(&mut self, size: usize) {
        let mut bytes = std::mem::take(&mut self.bytes).into_vec();
        bytes.reserve_exact(size.saturating_sub(bytes.len()));
        bytes.resize(size, 0);
        self.bytes = bytes.into();
    }
}

impl Relocate for Chunk {
    fn relocate(&mut self) {
        self.bytes.relocate();
    }
}

#[derive(Clone)]
struct ChunkReader<'a> {
    bytes: &'a [u8],
    len: usize,
    read: usize,
    first: Sample,
    coder: Option<Coder>,
}

impl Iterator for ChunkReader<'_> {
    type Item = Sample;

    #[inline]
    fn next(&mut self) -> Option<Sample> {
        if self.read == self.len {
            return None;
        }
        let sample = match &mut self.coder {
            Some(_) if self.read == 0 => self.first,
            Some(coder) => coder.read(self.bytes)?,
            None => {
                let (time, rest) = self.bytes[self.read * PLAIN_LEN..].split_first_chunk()?;
                let value = f64::from_le_bytes(*rest.first_chunk()?);
                Sample { time: u64::from_le_bytes(*time), value }
            }
        };
        self.read += 1;
        Some(sample)
    }
}
