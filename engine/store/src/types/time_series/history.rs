//! All the samples of a series, in chunks.

use std::collections::VecDeque;

use super::chunk::PLAIN_LEN;
use super::{Chunk, Direction, Sample, SeriesOptions, Span};
use crate::compaction::{Compact, Cursor, Relocate, compact_nodes};

pub(super) type Samples<'a> = Box<dyn Iterator<Item = Sample> + 'a>;

#[derive(Clone)]
pub(super) struct History {
    /// In the order of their times. There is at least one, and only a lone one may be empty.
    chunks: VecDeque<Chunk>,
    len: usize,
}

impl History {
    pub(super) fn new(options: &SeriesOptions) -> Self {
        Self { chunks: [Chunk::new(options.encoding, options.chunk_size)].into(), len: 0 }
    }

    /// `None` if the chunks overlap, or have another encoding.
    pub(super) fn of_chunks(mut chunks: Vec<Chunk>, options: &SeriesOptions) -> Option<Self> {
        if chunks.iter().any(|chunk| chunk.encoding() != options.encoding) {
            return None;
        }
        let len = chunks.iter().map(Chunk::len).sum();
        let has_one_with_room = matches!(&chunks[..], [lone] if lone.size() >= PLAIN_LEN);
        if len == 0 && !has_one_with_room {
            return Some(Self::new(options));
        }
        chunks.retain(|chunk| len == 0 || !chunk.is_empty());
        let is_ordered = chunks.is_sorted_by(|one, next| one.last().time < next.first().time);
        is_ordered.then(|| Self { chunks: chunks.into(), len })
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn chunks(&self) -> impl ExactSizeIterator<Item = &Chunk> {
        self.chunks.iter()
    }

    pub(super) fn last(&self) -> Option<Sample> {
        self.chunks.back().filter(|chunk| !chunk.is_empty()).map(Chunk::last)
    }

    /// Earlier samples are hidden, and go with their chunk.
    pub(super) fn retained_from(&self, retention: u64) -> u64 {
        self.last().filter(|_| retention > 0).map_or(0, |last| last.time.saturating_sub(retention))
    }

    pub(super) fn samples(&self, span: Span, direction: Direction) -> Samples<'_> {
        let chunks = self.chunks.range(self.places_of(&span));
        let (from, to) = span.into_inner();
        match direction {
            Direction::Forward => {
                let samples = chunks.flat_map(Chunk::samples).skip_while(move |at| at.time < from);
                Box::new(samples.take_while(move |at| at.time <= to))
            }
            Direction::Backward => {
                let samples = chunks.rev().flat_map(move |chunk| chunk.samples_back_from(to));
                Box::new(samples.take_while(move |at| at.time >= from))
            }
        }
    }

    pub(super) fn value_at(&self, time: u64) -> Option<f64> {
        let last = self.last().filter(|last| last.time == time);
        let found = last.or_else(|| self.samples(time..=time, Direction::Forward).next());
        found.map(|sample| sample.value)
    }

    /// Stores a sample, in place of any that has its time.
    pub(super) fn put(&mut self, sample: Sample, options: &SeriesOptions) {
        if self.last().is_none_or(|last| sample.time > last.time) {
            self.append(sample, options);
        } else {
            self.insert(sample, options);
        }
    }

    /// Returns how many samples went.
    pub(super) fn delete(&mut self, span: &Span, options: &SeriesOptions) -> usize {
        let places = self.places_of(span);
        let len_before = self.len;
        let mut kept = Vec::new();
        for chunk in self.chunks.range(places.clone()) {
            self.len -= chunk.len();
            if !span.contains(&chunk.first().time) || !span.contains(&chunk.last().time) {
                let rest = chunk.refilled(chunk.samples().filter(|at| !span.contains(&at.time)));
                self.len += rest.len();
                kept.push(rest);
            }
        }
        self.chunks.drain(places.clone());
        for chunk in kept.into_iter().rev() {
            self.chunks.insert(places.start, chunk);
        }
        if self.chunks.is_empty() {
            *self = Self::new(options);
        }
        len_before - self.len
    }

    fn append(&mut self, sample: Sample, options: &SeriesOptions) {
        if !self.chunks.back_mut().is_some_and(|chunk| chunk.push(sample)) {
            self.drop_chunks_before(self.retained_from(options.retention));
            let mut chunk = Chunk::new(options.encoding, options.chunk_size);
            assert!(chunk.push(sample), "any chunk has room for one sample");
            self.chunks.push_back(chunk);
        }
        self.len += 1;
    }

    fn insert(&mut self, sample: Sample, options: &SeriesOptions) {
        let begun = self.chunks.partition_point(|chunk| chunk.first().time <= sample.time);
        let mut place = begun.saturating_sub(1);
        let chunk = &self.chunks[place];
        let is_oversized = chunk.size() * 5 > options.chunk_size * 6;
        if is_oversized && chunk.len() > 1 {
            let [earlier, later] = chunk.halves();
            let is_in_later = sample.time >= later.first().time;
            self.chunks[place] = earlier;
            self.chunks.insert(place + 1, later);
            place += usize::from(is_in_later);
        }
        let chunk = &mut self.chunks[place];
        let mut old = chunk.samples().peekable();
        let mut new = Some(sample);
        let merged = std::iter::from_fn(move || {
            let earlier = old.next_if(|at| at.time < sample.time);
            earlier.or_else(|| new.take()).or_else(|| old.find(|at| at.time > sample.time))
        });
        let refilled = chunk.refilled(merged);
        self.len += refilled.len() - chunk.len();
        *chunk = refilled;
    }

    fn drop_chunks_before(&mut self, time: u64) {
        let count = self.chunks.partition_point(|chunk| chunk.last().time < time);
        self.len -= self.chunks.drain(..count).map(|chunk| chunk.len()).sum::<usize>();
    }

    /// The chunks that may have samples in `span`.
    fn places_of(&self, span: &Span) -> std::ops::Range<usize> {
        if span.is_empty() || self.len == 0 {
            return 0..0;
        }
        let start = self.chunks.partition_point(|chunk| chunk.last().time < *span.start());
        start..self.chunks.partition_point(|chunk| chunk.first().time <= *span.end())
    }
}

impl Compact for History {
    fn compact(&mut self, cursor: Cursor) -> Option<Cursor> {
        compact_nodes(&mut self.chunks, cursor, Chunk::relocate)
    }
}
