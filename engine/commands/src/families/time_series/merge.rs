//! The rows of several series, joined by their times.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use amber_store::types::time_series::{Direction, Rows};

pub(super) struct Merge<'a> {
    answers: Vec<Rows<'a>>,
    direction: Direction,
    /// The position and the time of each answer's current row, with the answer's place.
    waiting: BinaryHeap<Reverse<(u64, u64, usize)>>,
}

impl<'a> Merge<'a> {
    pub(super) fn new(answers: Vec<Rows<'a>>, direction: Direction) -> Self {
        let mut merge = Self { answers, direction, waiting: BinaryHeap::new() };
        (0..merge.answers.len()).for_each(|place| merge.advance(place));
        merge
    }

    /// Returns the next time, and shows `visit` the place and the values of each answer that has it.
    pub(super) fn next_time(&mut self, mut visit: impl FnMut(usize, &[f64])) -> Option<u64> {
        let &Reverse((_, time, _)) = self.waiting.peek()?;
        while let Some(&Reverse((_, next, place))) = self.waiting.peek()
            && next == time
        {
            self.waiting.pop();
            visit(place, self.answers[place].values());
            self.advance(place);
        }
        Some(time)
    }

    fn advance(&mut self, place: usize) {
        if let Some(time) = self.answers[place].advance() {
            self.waiting.push(Reverse((self.direction.position(time), time, place)));
        }
    }
}
