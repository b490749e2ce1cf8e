//! Bounds the work of a command's paths, which could otherwise grow exponentially with their length.

/// What all paths of a command may take between them. A step is about one value visited.
const BASE_STEPS: usize = 4 << 20;
/// What a path may take besides, for each byte of its document.
const STEPS_PER_BYTE: usize = 16;
const MAX_MATCHES: usize = 8 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum PathError {
    #[error("expected {expected}")]
    Syntax { position: usize, expected: &'static str },
    #[error("computed/projection expressions are only supported by JSON.GET/JSON.MGET/JSON.RESP")]
    Computed,
    #[error("the path has over 65536 bytes: shorten it")]
    TooLong,
    #[error("the path nests too deep: simplify it")]
    TooDeep,
    #[error("the path takes too much work for a document of this size: narrow it")]
    TooMuchWork,
    #[error("the path matches over 8388608 values: narrow it")]
    TooManyMatches,
    #[error("a regular expression has over 4096 bytes: shorten it")]
    PatternTooLong,
}

pub(super) struct Budget {
    /// `None` if there is no limit.
    steps_left: Option<usize>,
}

impl Budget {
    pub(super) fn new(is_limited: bool) -> Self {
        Self { steps_left: is_limited.then_some(BASE_STEPS) }
    }

    pub(super) fn is_limited(&self) -> bool {
        self.steps_left.is_some()
    }

    /// What was left of another document's share does not carry over.
    pub(super) fn begin_document(&mut self, bytes: usize) {
        if let Some(left) = &mut self.steps_left {
            *left = BASE_STEPS.min(*left).saturating_add(bytes.saturating_mul(STEPS_PER_BYTE));
        }
    }

    #[inline]
    pub(super) fn spend(&mut self, steps: usize) -> Result<(), PathError> {
        if let Some(left) = &mut self.steps_left {
            *left = left.checked_sub(steps).ok_or(PathError::TooMuchWork)?;
        }
        Ok(())
    }

    /// Counts `added` values that are kept in a list, which then has `len`.
    pub(super) fn keep(&mut self, added: usize, len: usize) -> Result<(), PathError> {
        if self.is_limited() && len > MAX_MATCHES {
            return Err(PathError::TooManyMatches);
        }
        self.spend(added.saturating_mul(8))
    }
}
