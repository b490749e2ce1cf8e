//! The newest commands that were slow, or had a large request or reply.

use std::collections::VecDeque;

use amber_time::Now;

use super::{Call, secrets};
use crate::client::Session;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Excess {
    Time,
    Request,
    Reply,
}

#[derive(Debug, Clone, Copy)]
pub struct CommandLogLimit {
    /// A command that takes as many microseconds, or has as many bytes, is logged; -1 for none.
    pub threshold: i64,
    pub max_len: usize,
}

impl CommandLogLimit {
    #[inline]
    fn is_reached_by(self, amount: u64) -> bool {
        amount >= self.threshold as u64
    }
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct CommandLogSettings {
    pub slow: CommandLogLimit,
    pub large_request: CommandLogLimit,
    pub large_reply: CommandLogLimit,
    /// How much of a command is kept. It is 2 words or more.
    pub max_words: usize,
    pub max_word_len: usize,
}

impl Default for CommandLogSettings {
    fn default() -> Self {
        let large = CommandLogLimit { threshold: 1 << 20, max_len: 128 };
        Self {
            slow: CommandLogLimit { threshold: 10_000, max_len: 128 },
            large_request: large,
            large_reply: large,
            max_words: 32,
            max_word_len: 128,
        }
    }
}

impl CommandLogSettings {
    /// A quick test, which every call that is to be logged passes.
    #[inline]
    pub(crate) fn may_log(&self, call: &Call<'_>) -> bool {
        self.slow.is_reached_by(call.micros)
            || self.large_reply.is_reached_by(call.reply_bytes)
            || self.large_request.is_reached_by(call.most_request_bytes())
    }

    fn kept_words(&self, Call { command, args, .. }: &Call<'_>) -> Vec<Vec<u8>> {
        let shortened = |word: &[u8]| match word.split_at_checked(self.max_word_len) {
            Some((head, rest @ [_, ..])) => {
                [head, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
            }
            _ => word.to_vec(),
        };
        let kept = if args.len() > self.max_words { self.max_words - 1 } else { args.len() };
        let redacted = secrets::redacted(command, &args[..kept]).into_iter();
        let mut words: Vec<_> = redacted.map(shortened).collect();
        if kept < args.len() {
            words.push(format!("... ({} more arguments)", args.len() - kept).into_bytes());
        }
        words
    }
}

/// One log for each [`Excess`].
#[derive(Default)]
pub(crate) struct CommandLogs([Log; 3]);

#[derive(Default)]
struct Log {
    entries: VecDeque<LoggedCommand>,
    next_id: i64,
}

pub(crate) struct LoggedCommand {
    pub(crate) id: i64,
    pub(crate) unix_seconds: i64,
    /// Microseconds, or bytes.
    pub(crate) amount: i64,
    pub(crate) words: Vec<Vec<u8>>,
    pub(crate) client_address: String,
    pub(crate) client_name: Vec<u8>,
}

impl CommandLogs {
    /// The newest first.
    pub(crate) fn entries(&self, excess: Excess) -> &VecDeque<LoggedCommand> {
        &self.0[excess as usize].entries
    }

    pub(crate) fn clear(&mut self, excess: Excess) {
        self.0[excess as usize].entries.clear();
    }

    /// Logs the call if it has reached the threshold of `excess`.
    pub(crate) fn offer(
        &mut self,
        excess: Excess,
        call: &Call<'_>,
        session: &Session,
        settings: &CommandLogSettings,
        now: Now,
    ) {
        let (limit, amount) = match excess {
            Excess::Time => (settings.slow, call.micros),
            Excess::Request => (settings.large_request, call.request_bytes()),
            Excess::Reply => (settings.large_reply, call.reply_bytes),
        };
        if !limit.is_reached_by(amount) {
            return;
        }
        let log = &mut self.0[excess as usize];
        log.entries.push_front(LoggedCommand {
            id: log.next_id,
            unix_seconds: now.unix_micros / 1_000_000,
            amount: amount as i64,
            words: settings.kept_words(call),
            client_address: session.endpoints.remote.clone(),
            client_name: session.name.clone(),
        });
        log.entries.truncate(limit.max_len);
        log.next_id += 1;
    }
}
