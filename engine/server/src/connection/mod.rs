//! One client's task: read, run a batch under the lock, wait for the log, write.
//!
//! All four go on side by side, as a client may send a whole pipeline before it reads a reply.

mod client;
mod input;
mod log_wait;
mod output_guard;
mod stream;

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use amber_commands::{Buffers, Endpoints, Handshake, Output, Status};
use amber_resp::EffectOffset;
use tokio::io::AsyncWrite;

use crate::server::{Server, State, uptime};
use crate::{group, replication};
use client::Client;
use input::{Input, READ_SIZE};
use log_wait::{LogWait, Next};
use output_guard::OutputGuard;
pub(crate) use stream::Stream;

/// With this much output waiting for the disk, or before logging in, the client is not read from.
const MAX_HELD_OUTPUT: usize = 256 * 1024;
/// After this many batches the other clients, and the log, get their turn.
const BATCHES_PER_TURN: usize = 8;

pub(crate) async fn serve(server: &'static Server, stream: Stream, endpoints: Endpoints) {
    let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
    let has_news = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&has_news);
    let wake = Box::new(move || {
        flag.store(true, Ordering::Release);
        waker.wake_by_ref();
    });
    let mut output = Output::default();
    let (id, state, buffers) = server.with_state_even_if_busy(|State { engine, .. }| {
        let id = engine.connect(endpoints, wake, uptime());
        (id, engine.collect(id, &mut output), engine.buffers(id))
    });
    // Whether there is a limit shows at the first count.
    let client = Client { server, id, state, output, is_memory_limited: true, timer: None };
    let mut connection = Connection {
        stream,
        needs_flush: false,
        is_backed_up: false,
        client,
        has_news,
        input: Input::default(),
        awaited: EffectOffset::START,
        log_wait: LogWait::default(),
        buffers,
        counted_memory: 0,
        guard: OutputGuard::default(),
    };
    let mut outcome = connection.run().await;
    if let (Ok(()), Some(handshake)) = (&outcome, connection.client.state.wants_snapshot) {
        outcome = Box::pin(connection.serve_replica(handshake)).await;
    }
    let is_link = outcome.is_ok() && connection.client.state.is_member;
    let link_user =
        is_link.then(|| server.with_state_even_if_busy(|state| state.engine.user_of(id)));
    if let Err(error) = outcome {
        tracing::debug!("Lost a client: {error}");
    }
    if !server.with_state_even_if_busy(|state| state.engine.disconnect(id)) {
        server.with_state(|state| state.engine.disconnect(id));
    }
    if let Some(user) = link_user.flatten() {
        return Box::pin(group::serve_member(server, connection.stream, user)).await;
    }
    // TLS announces its end, if the socket takes that at once.
    drop(poll_fn(|cx| Poll::Ready(Pin::new(&mut connection.stream).poll_shutdown(cx))).await);
}

struct Connection {
    stream: Stream,
    /// TLS may hold back bytes that it has taken.
    needs_flush: bool,
    /// So much output waits that no request is read or run.
    is_backed_up: bool,
    client: Client,
    input: Input,
    /// The engine has changed the client's output or status.
    has_news: Arc<AtomicBool>,
    /// The offset at which the gate was last asked to wake this task.
    awaited: EffectOffset,
    log_wait: LogWait,
    buffers: Arc<Buffers>,
    /// Their memory, when the engine was last called to count it.
    counted_memory: usize,
    guard: OutputGuard,
}

enum Turn {
    /// There is more to do, once the others have had theirs.
    Over,
    Last,
}

impl Connection {
    async fn run(&mut self) -> io::Result<()> {
        while let Turn::Over = poll_fn(|cx| self.poll(cx)).await? {
            // After a plain wake-up, tokio would look at the sockets only every 61st turn.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Sends a snapshot, while what comes after it gathers in the output, and then goes on.
    async fn serve_replica(&mut self, handshake: Handshake) -> io::Result<()> {
        let Self { stream, client, has_news, guard, buffers, .. } = self;
        let (server, id) = (client.server, client.id);
        let given_up = poll_fn(|cx| {
            client.take_news(has_news);
            buffers.output.set(client.output.len(), client.output.capacity());
            client.check_output_limit(guard, cx)?;
            if client.state.status == Status::Killed { Poll::Ready(Ok(())) } else { Poll::Pending }
        });
        let has_mark = tokio::select! {
            biased;
            outcome = given_up => return outcome,
            sent = replication::send_snapshot(server, stream, id, handshake) => sent?,
        };
        if handshake.wants_only_snapshot {
            return Ok(());
        }
        self.client.with_state(|state| state.engine.snapshot_sent(id, has_mark, uptime()));
        self.run().await
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Turn>> {
        let outcome = self.take_turn(cx);
        if outcome.is_pending() {
            self.input.trim();
            self.client.output.trim();
        }
        self.report_buffers();
        if self.client.is_memory_limited && self.buffers.memory() != self.counted_memory {
            self.have_memory_counted();
        }
        self.client.server.shared.busy_poll.note_idle();
        outcome
    }

    fn take_turn(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Turn>> {
        for _ in 0..BATCHES_PER_TURN {
            self.client.take_news(&self.has_news);
            if self.can_run() && !self.is_backed_up {
                self.run_batch();
            }
            self.client.poll_timeout(cx);
            if self.client.state.status == Status::Killed {
                return Poll::Ready(Ok(Turn::Last));
            }
            self.client.check_output_limit(&mut self.guard, cx)?;
            let is_held = self.write(cx)?;
            self.client.check_output_limit(&mut self.guard, cx)?;
            let is_stranger = !self.client.state.limits.authenticated;
            self.is_backed_up =
                (is_held || is_stranger) && self.client.output.len() > MAX_HELD_OUTPUT;
            if self.is_backed_up {
                return Poll::Pending;
            }
            if let Some(offset) = self.client.state.awaits_log {
                let gate = &self.client.server.shared.gate;
                let next = std::task::ready!(self.log_wait.poll(gate, offset, cx));
                self.client.state.awaits_log = None;
                if next == Next::Others {
                    break;
                }
            }
            if self.can_run() {
                continue;
            }
            if self.client.state.wants_snapshot.is_some() {
                return if self.has_sent_all() {
                    Poll::Ready(Ok(Turn::Last))
                } else {
                    Poll::Pending
                };
            }
            if self.input.has_ended || self.client.state.status == Status::Closing {
                return self.poll_close();
            }
            std::task::ready!(self.read(cx))?;
        }
        Poll::Ready(Ok(Turn::Over))
    }

    fn run_batch(&mut self) {
        self.report_buffers();
        // A request that is too large must not run.
        if self.client.is_memory_limited && self.input.len() > READ_SIZE {
            self.have_memory_counted();
        }
        let requests = self.input.run_batch(&mut self.client);
        // The end of a batch is counted too, with room that is about to be freed.
        self.counted_memory = usize::MAX;
        if requests > 0 {
            self.log_wait.note_run();
            self.client.server.shared.busy_poll.note_batch(self.client.id, requests);
        }
    }

    fn report_buffers(&mut self) {
        self.buffers.input.set(self.input.len(), self.input.allocated());
        self.buffers.expect_input(self.input.needed());
        self.buffers.output.set(self.client.output.len(), self.client.output.capacity());
    }

    /// The engine wakes this task if that closes the client.
    fn have_memory_counted(&mut self) {
        self.counted_memory = self.buffers.memory();
        let Client { server, id, .. } = self.client;
        self.client.is_memory_limited =
            server.with_state_even_if_busy(|state| state.engine.core().limit_client_memory(id));
    }

    fn has_sent_all(&self) -> bool {
        self.client.output.is_empty() && !self.needs_flush
    }

    fn can_run(&self) -> bool {
        let state = &self.client.state;
        self.input.may_hold_request && state.status == Status::Ready && state.awaits_log.is_none()
    }

    /// A client that has only stopped sending still gets its replies. A blocked one goes at once,
    /// so that nothing is popped for it.
    fn poll_close(&self) -> Poll<io::Result<Turn>> {
        let is_blocked = matches!(self.client.state.status, Status::Blocked { .. });
        if is_blocked || self.client.state.is_muted || self.has_sent_all() {
            Poll::Ready(Ok(Turn::Last))
        } else {
            Poll::Pending
        }
    }

    fn read(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let shared = self.client.server.shared;
        let waiting = self.input.len() + self.client.state.queued_bytes;
        let room = shared.max_query_buffer.load(Ordering::Relaxed).saturating_sub(waiting);
        if room == 0 {
            shared.query_buffer_disconnections.add(1);
            tracing::warn!("Closing a client that has passed client-query-buffer-limit");
            return Poll::Ready(Err(io::ErrorKind::QuotaExceeded.into()));
        }
        let count = std::task::ready!(self.input.poll_read(&mut self.stream, room, cx))?;
        shared.bytes_read.add(count);
        shared.reads.add(1);
        shared.input_peak.note(self.input.len());
        self.buffers.note_traffic();
        Poll::Ready(Ok(()))
    }

    /// Sends what the log allows and the socket takes. Tells whether the log holds up the rest.
    fn write(&mut self, cx: &mut Context<'_>) -> io::Result<bool> {
        if self.has_sent_all() || self.client.state.is_muted {
            return Ok(false);
        }
        let shared = self.client.server.shared;
        let (failure, secured) = (shared.gate.failure(), shared.gate.secured());
        // A deposed leader kills its clients, and then lets the gate pass what it has lost.
        self.client.take_news(&self.has_news);
        if self.client.state.status == Status::Killed {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        let output = &mut self.client.output;
        shared.output_peak.note(output.len());
        if let Some(error) = failure {
            output.fail(secured, error.text());
        }
        while let sendable @ [_, ..] = output.sendable(secured) {
            let Poll::Ready(count) = Pin::new(&mut self.stream).poll_write(cx, sendable)? else {
                return Ok(false);
            };
            shared.bytes_written.add(count);
            shared.writes.add(1);
            output.mark_sent(count);
            self.buffers.note_traffic();
        }
        self.needs_flush = Pin::new(&mut self.stream).poll_flush(cx)?.is_pending();
        let Some(offset) = output.awaited() else { return Ok(false) };
        if std::mem::replace(&mut self.awaited, offset) != offset {
            shared.gate.wake_at(offset, cx.waker());
        }
        Ok(true)
    }
}
