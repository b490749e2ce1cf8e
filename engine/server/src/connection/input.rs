//! What a client has sent, and its way into batches.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use amber_commands::{Batch, InputBlock};
use amber_resp::{Parsed, ProtocolError, RequestParser};
use bytes::{Buf, BufMut, BytesMut};
use tokio_util::io::poll_read_buf;

use super::Stream;
use super::client::Client;
use crate::server::State;

pub(super) const READ_SIZE: usize = 16 * 1024;
/// Reading more at once into fresh pages would hold up the other clients.
const MAX_READ: usize = 256 * 1024;
/// A larger buffer is not kept even for a busy client's next request, as it would cost keys.
const LARGE_BUFFER: usize = 4 << 20;
/// A large word gets all the room that it has announced once this part of it is there.
const TRUSTED_PART: usize = 8;

#[derive(Default)]
pub(super) struct Input {
    bytes: BytesMut,
    /// The size of the block behind `bytes`, whose capacity leaves out what has been consumed.
    allocated: usize,
    parser: RequestParser,
    pub(super) may_hold_request: bool,
    pub(super) has_ended: bool,
}

impl Input {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub(super) fn allocated(&self) -> usize {
        self.allocated
    }

    /// Reads at most `room` bytes, and returns how many.
    #[inline]
    pub(super) fn poll_read(
        &mut self,
        stream: &mut Stream,
        room: usize,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<usize>> {
        self.make_room();
        let mut space = (&mut self.bytes).limit(room.min(MAX_READ));
        let count = std::task::ready!(poll_read_buf(Pin::new(stream), cx, &mut space))?;
        self.may_hold_request |= count > 0;
        self.has_ended = count == 0;
        Poll::Ready(Ok(count))
    }

    #[inline]
    fn make_room(&mut self) {
        let needed = self.needed();
        if needed > self.bytes.capacity() {
            // At least doubling keeps a request of many large words from being copied for each.
            let capacity = needed.max(2 * self.len()) + 2 * READ_SIZE;
            let mut larger = BytesMut::with_capacity(capacity);
            larger.extend_from_slice(&self.bytes);
            self.bytes = larger;
        }
        self.bytes.reserve(READ_SIZE);
        self.allocated = self.allocated.max(self.bytes.capacity());
    }

    /// The bytes that are there, or those of a large word that is well on its way.
    #[inline]
    pub(super) fn needed(&self) -> usize {
        let len = self.bytes.len();
        if len < LARGE_BUFFER / TRUSTED_PART {
            return len;
        }
        let is_trusted = |&end: &usize| end > LARGE_BUFFER.max(len) && end / TRUSTED_PART <= len;
        self.parser.awaited_end(&self.bytes).filter(is_trusted).unwrap_or(len)
    }

    /// Gives back the memory that it is far from needing. The allocator
    /// hands the same block to the next client.
    #[inline]
    pub(super) fn trim(&mut self) {
        if self.allocated / 4 > self.needed() {
            self.bytes = BytesMut::from(&self.bytes[..]);
            self.allocated = self.bytes.capacity();
        }
    }

    /// Returns how many requests have run.
    #[inline]
    pub(super) fn run_batch(&mut self, client: &mut Client) -> usize {
        let mut bytes = std::mem::take(&mut self.bytes);
        let is_large = self.allocated > LARGE_BUFFER;
        let ran;
        if is_large && InputBlock::is_worth_keeping(bytes.len(), self.allocated) {
            let mut block = bytes.freeze();
            ran = self.run_requests(&block, InputBlock::new(block.clone()), client);
            block.advance(ran.len);
            // If a value has stayed in the block, the rest moves out.
            if !block.is_unique() {
                self.allocated = block.len();
            }
            self.bytes = block.into();
        } else {
            ran = self.run_requests(&bytes, InputBlock::default(), client);
            bytes.advance(ran.len);
            self.bytes = bytes;
        }
        if is_large {
            self.trim();
        }
        ran.requests
    }

    #[inline]
    fn run_requests(&mut self, input: &[u8], block: InputBlock, client: &mut Client) -> Ran {
        let limits = client.state.limits;
        let mut batch = Batch::for_input(input.len());
        batch.give_away(block);
        let typed_words;
        let mut parsed = 0;
        // Where each request ends.
        let mut ends = [0; Batch::MAX_REQUESTS];
        let stop = loop {
            match self.parser.parse(&input[parsed..], limits, batch.words()) {
                Ok(Parsed::Command { len }) => {
                    parsed += len;
                    ends[batch.request_count()] = parsed;
                    batch.end_request();
                    // Logging in lifts the limits for what follows.
                    if batch.is_full() || !limits.authenticated {
                        break Stop::More;
                    }
                }
                Ok(Parsed::Inline { len, words }) => {
                    typed_words = words;
                    batch.words().extend(typed_words.iter().map(Vec::as_slice));
                    ends[batch.request_count()] = parsed + len;
                    batch.end_request();
                    break Stop::More;
                }
                Ok(Parsed::Incomplete) => break Stop::Incomplete,
                Err(error) => break Stop::Invalid(error),
            }
        };
        let (id, mut done) = (client.id, 0);
        let requests = batch.request_count();
        if requests > 0 {
            client.with_state(|State { engine, host }| {
                host.persistence.before_batch(id);
                done = engine.execute(id, &batch, host);
            });
        }
        let len = ends[..done].last().copied().unwrap_or(0);
        match stop {
            // What did not run is parsed again, once the client is ready.
            _ if done < requests => self.parser = RequestParser::default(),
            Stop::Incomplete => self.may_hold_request = false,
            Stop::Invalid(error) if done == 0 => {
                client.output.push_error(&format!("ERR Protocol error: {error}"));
                self.may_hold_request = false;
                self.has_ended = true;
            }
            Stop::Invalid(_) | Stop::More => self.may_hold_request = len < input.len(),
        }
        Ran { requests: done, len }
    }
}

/// How many requests have run, and how many bytes they were.
struct Ran {
    requests: usize,
    len: usize,
}

/// Why a batch has no more requests.
enum Stop {
    More,
    Incomplete,
    Invalid(ProtocolError),
}
