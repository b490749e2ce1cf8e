//! Bounds on what a short request can cost: its reply, its allocations, and the work of its pattern.

use amber_resp::Reply;

use super::prelude::*;
use crate::Glob;

/// More than the header and line end of a bulk string.
pub(super) const FRAMING: usize = 32;

/// The most bytes that one command may allocate for a size that it merely names.
const MAX_ALLOCATION: usize = 4 << 30;

/// How many bytes such a command may allocate. More than `maxmemory` would evict every key.
pub(super) fn allocation_room(cx: &Context<'_>) -> u64 {
    let room = cx.limit(|settings| match settings.max_memory {
        0 => MAX_ALLOCATION,
        limit => MAX_ALLOCATION.min(limit),
    });
    room as u64
}

/// What is left for a reply that can give the same value many times, and so outgrow the data.
#[derive(Debug, Clone, Copy)]
pub(super) struct ReplyRoom {
    start: usize,
    limit: usize,
}

impl ReplyRoom {
    pub(super) const TOO_LARGE: Error = Error::fixed(
        "ERR value is out of range, the reply would exceed repeating-reply-limit: ask for less",
    );

    #[inline]
    pub(super) fn of(cx: &Context<'_>) -> Self {
        let limit = cx.limit(|settings| settings.max_repeating_reply);
        Self { start: cx.reply.bytes().len(), limit }
    }

    pub(super) fn limit(self) -> usize {
        self.limit
    }

    /// Refuses a result of `len` bytes.
    #[inline]
    pub(super) fn check_len(self, len: usize) -> Outcome {
        if len > self.limit { Err(Self::TOO_LARGE) } else { Ok(()) }
    }

    /// To be asked before each item, so that one value of any size can be read.
    #[inline]
    pub(super) fn check(self, reply: &Reply) -> Outcome {
        self.check_len(reply.bytes().len() - self.start)
    }

    /// [`Self::check`], which also gets the memory for `len` more bytes.
    #[inline]
    pub(super) fn reserve(self, reply: &mut Reply, len: usize) -> Outcome {
        const NO_MEMORY: Error =
            Error::fixed("OOM there is no memory for that reply: ask for less");
        self.check(reply)?;
        reply.bytes_mut().try_reserve(len.saturating_add(FRAMING)).or(Err(NO_MEMORY))
    }

    #[inline]
    pub(super) fn bulk_or_null(self, reply: &mut Reply, value: Option<&[u8]>) -> Outcome {
        self.reserve(reply, value.map_or(0, <[u8]>::len))?;
        reply.bulk_or_null(value);
        Ok(())
    }
}

/// How many bytes of a client's pattern may follow a star.
#[derive(Debug, Clone, Copy)]
pub(super) struct GlobLimit(usize);

impl GlobLimit {
    pub(super) fn of(cx: &Context<'_>) -> Self {
        Self(cx.limit(|settings| settings.max_glob_backtrack))
    }

    /// The pattern, unless matching it could take time of the square of a long name's length.
    pub(super) fn check(self, pattern: &[u8]) -> Result<Glob<'_>, Error> {
        let (glob, Self(limit)) = (Glob(pattern), self);
        if pattern.len() > limit && glob.backtrack_len() > limit {
            return Err(Error::new(format!(
                "ERR the pattern has over {limit} bytes after a '*' (glob-backtrack-limit): shorten it"
            )));
        }
        Ok(glob)
    }
}
