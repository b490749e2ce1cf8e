//! The `#W` line that tells the log who makes a write.

use std::sync::{Arc, LazyLock};

use amber_resp::writer::{Origin, UNKNOWN_WRITER_LINE, client_line, with_request};

/// Encoded once, and compared by its address, so that a command pays for neither.
#[derive(Debug, Clone)]
pub(crate) struct WriterLine(Arc<[u8]>);

pub(crate) static EXPIRY: LazyLock<WriterLine> = LazyLock::new(|| WriterLine::of(Origin::Expiry));
pub(crate) static EVICTION: LazyLock<WriterLine> =
    LazyLock::new(|| WriterLine::of(Origin::Eviction));
pub(crate) static PRIMARY: LazyLock<WriterLine> = LazyLock::new(|| WriterLine::of(Origin::Primary));
pub(crate) static SERVER: LazyLock<WriterLine> = LazyLock::new(|| WriterLine::of(Origin::Server));
static UNKNOWN: LazyLock<WriterLine> = LazyLock::new(|| WriterLine(UNKNOWN_WRITER_LINE.into()));

impl WriterLine {
    pub(crate) fn of_client(addr: &str, user: &[u8], name: &[u8]) -> Self {
        Self(client_line(addr, user, name).into())
    }

    fn of(origin: Origin) -> Self {
        Self(origin.line().into())
    }

    /// For the effects of one command. `field` is that of a request.
    pub(crate) fn with_request(&self, field: &[u8]) -> Self {
        Self(with_request(&self.0, field).into())
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    #[inline]
    fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// The writer is not known.
impl Default for WriterLine {
    fn default() -> Self {
        UNKNOWN.clone()
    }
}

/// Decides where a stream of effects needs a line.
#[derive(Debug, Default)]
pub(crate) struct Attribution {
    is_on: bool,
    /// The writer of the newest effect, unless the next one has to be stated anew.
    current: Option<WriterLine>,
    /// Whether a reader may take the next effect for that of an earlier line's writer.
    may_mislead: bool,
}

impl Attribution {
    pub(crate) fn set_on(&mut self, is_on: bool) {
        if self.is_on != is_on {
            self.is_on = is_on;
            self.current = None;
        }
    }

    pub(crate) fn current(&self) -> Option<&WriterLine> {
        self.current.as_ref()
    }

    /// Whether [`Self::state`] must come before an effect of `writer`.
    #[inline]
    pub(crate) fn is_due(&self, writer: &WriterLine) -> bool {
        match &self.current {
            Some(current) => !current.is(writer),
            None => self.is_on || self.may_mislead,
        }
    }

    /// While it is off, this only ends the last line's reach.
    #[inline(never)]
    pub(crate) fn state(&mut self, out: &mut Vec<u8>, writer: &WriterLine) {
        self.may_mislead = self.is_on;
        if self.is_on {
            let previous = self.current.replace(writer.clone());
            let previous = previous.as_ref().map_or(&[][..], WriterLine::bytes);
            amber_resp::writer::write_writer_line(out, writer.bytes(), previous);
        } else {
            out.extend_from_slice(UNKNOWN_WRITER_LINE);
        }
    }

    /// What comes next must be understood without the lines so far.
    #[inline]
    pub(crate) fn begin_anew(&mut self) {
        self.current = None;
    }

    #[inline]
    pub(crate) fn may_mislead(&self) -> bool {
        self.may_mislead
    }

    /// For when lines were dropped or put back. `may_mislead` is what holds after those now there.
    pub(crate) fn reset(&mut self, may_mislead: bool) {
        self.current = None;
        self.may_mislead = may_mislead;
    }
}
