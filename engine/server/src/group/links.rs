//! The connections between members. Each member dials every other, and sends only on those links.
//!
//! A link begins as a client's connection, with `AUTH` and `PSYNC`. Then each message has its
//! length before it, in eight bytes. Only the answers to pings come back.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use amber_commands::Address;
use amber_commands::group::MEMBER_PROTOCOL;
use amber_group::{Envelope, Lane, Pong};
use amber_resp::write_command;
use parking_lot::Mutex;
use socket2::SockRef;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::time::{sleep, timeout};

use super::Running;
use crate::config::Config;
use crate::connection::Stream;
use crate::dial::dial;
use crate::listen::tls;
use crate::persistence::Driver;
use crate::server::Server;

/// Raft bounds the entries that are on their way. Beyond this, other messages are dropped.
const MAX_QUEUED: usize = 1024;
/// What one write takes, unless a single message is larger.
const FULL_WRITE: usize = 256 << 10;
const READ_SIZE: usize = 64 << 10;
const MAX_LINE: u64 = 1024;
const MAX_PONG: u64 = 16 << 10;
/// A link to which nothing is sent for so long is to a server that is no longer a member.
const MAX_IDLE: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_millis(100);
/// A refusal is logged at the other end, and will not change soon.
const RETRY_AFTER_REFUSAL: Duration = Duration::from_secs(1);
const LENGTH_BYTES: usize = size_of::<u64>();

#[derive(Default)]
pub(super) struct Links {
    queues: Mutex<BTreeMap<Address, Lanes<Sender<Envelope>>>>,
    config: Mutex<Option<Arc<Config>>>,
}

struct Lanes<T> {
    control: T,
    entries: T,
}

impl Links {
    pub(super) fn configure(&self, config: Arc<Config>) {
        *self.config.lock() = Some(config);
    }

    /// It never waits. Links that have failed are made anew for the next message.
    pub(super) fn send(&self, outgoing: Vec<(Address, Envelope)>, running: &Running) {
        for (address, envelope) in outgoing {
            let mut queues = self.queues.lock();
            if queues.get(&address).is_none_or(|lanes| lanes.control.is_closed()) {
                queues.retain(|_, lanes| !lanes.control.is_closed());
                queues.insert(address.clone(), self.open(address.clone(), running));
            }
            let queue = match envelope.lane() {
                Lane::Control => &queues[&address].control,
                Lane::Entries => &queues[&address].entries,
            };
            queue.try_send(envelope).ok();
        }
    }

    fn open(&self, address: Address, running: &Running) -> Lanes<Sender<Envelope>> {
        let config = self.config.lock().clone().expect("the server has group-name");
        let (control, queued_control) = mpsc::channel(MAX_QUEUED);
        let (entries, queued_entries) = mpsc::channel(MAX_QUEUED);
        let queued = Lanes { control: queued_control, entries: queued_entries };
        running.runtime.spawn(Peer { driver: running.driver, address, config }.run(queued));
        Lanes { control, entries }
    }
}

/// The server at the other end of two links.
struct Peer {
    driver: &'static Driver,
    address: Address,
    config: Arc<Config>,
}

impl Peer {
    /// A follower keeps its lane for entries open too. If it logged in only as it became the
    /// leader, a password that has changed meanwhile would stop the group.
    async fn run(self, mut queued: Lanes<Receiver<Envelope>>) {
        let outcome = tokio::select! {
            outcome = self.run_lane(&mut queued.control, MAX_IDLE) => outcome,
            outcome = self.keep_lane(&mut queued.entries) => outcome,
        };
        let Err(error) = outcome else { return };
        self.driver
            .with_member(|member, _, _| member.note_unreachable(self.address, error.to_string()));
        sleep(if is_refusal(&error) { RETRY_AFTER_REFUSAL } else { RETRY_AFTER }).await;
    }

    /// Entries may time out while heartbeats get through, so only a refusal ends both lanes.
    async fn keep_lane(&self, queued: &mut Receiver<Envelope>) -> io::Result<()> {
        loop {
            match self.run_lane(queued, Duration::MAX).await {
                Err(error) if !is_refusal(&error) => sleep(RETRY_AFTER).await,
                outcome => return outcome,
            }
        }
    }

    /// Returns `Ok` once the link is idle.
    async fn run_lane(
        &self,
        queued: &mut Receiver<Envelope>,
        max_idle: Duration,
    ) -> io::Result<()> {
        let connecting = timeout(self.config.group.timeout(), connect(&self.address, &self.config));
        let (answers, requests) = tokio::io::split(connecting.await.map_err(|_| silence())??);
        tokio::select! {
            sent = send_all(requests, queued, max_idle) => sent,
            Err(error) = hear_all(answers, &self.address, self.driver) => Err(error),
        }
    }
}

fn is_refusal(error: &io::Error) -> bool {
    error.kind() == ErrorKind::PermissionDenied
}

pub(super) fn silence() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "it does not answer")
}

/// A connection to a member, which has logged in.
pub(super) async fn log_in(address: &Address, config: &Config) -> io::Result<BufReader<Stream>> {
    let tls =
        tls::connector(config, config.engine.replication.uses_tls).map_err(io::Error::other)?;
    let (stream, _) = dial(&address.host, address.port, tls, config.keepalive_seconds).await?;
    // After a partition, TCP alone would take minutes to try again.
    SockRef::from(&stream.socket()).set_tcp_user_timeout(Some(config.group.timeout() * 2))?;
    let mut stream = BufReader::with_capacity(READ_SIZE, stream);
    // The error is not quoted, as it may repeat the password.
    if let Some(words) = config.link.log_in_words()
        && call(&mut stream, &words).await?.is_err()
    {
        return Err(refusal("it refuses AUTH. Check masterauth and masteruser"));
    }
    Ok(stream)
}

async fn connect(address: &Address, config: &Config) -> io::Result<BufReader<Stream>> {
    let mut stream = log_in(address, config).await?;
    // A server that does not know the protocol finds no offset here, and sends no snapshot.
    let name = format!("name={}", config.group.name);
    call(&mut stream, &["PSYNC", MEMBER_PROTOCOL, &name]).await?.map_err(explained)?;
    Ok(stream)
}

/// For the error reply to a link's first command.
pub(super) fn explained(error: String) -> io::Error {
    match error.split(' ').next() {
        Some("LOADING" | "BUSY") => io::Error::other(format!("it answers {error}")),
        Some("NOAUTH") => refusal("it needs a password. Set masterauth"),
        Some("NOPERM") => refusal("its user lacks +psync and +replconf. Check masteruser"),
        _ if error.contains("not an integer") => refusal("it is no AmberKV with groups"),
        _ => refusal(&format!("it answers {error}")),
    }
}

fn refusal(cause: &str) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, cause)
}

/// For a command whose reply is one line. The inner error is the text of an error reply.
pub(super) async fn call(
    stream: &mut BufReader<Stream>,
    words: &[impl AsRef<[u8]>],
) -> io::Result<Result<(), String>> {
    let mut request = Vec::new();
    write_command(&mut request, words);
    stream.write_all(&request).await?;
    stream.flush().await?;
    let mut line = Vec::new();
    stream.take(MAX_LINE).read_until(b'\n', &mut line).await?;
    match line.trim_ascii_end() {
        [b'+', ..] => Ok(Ok(())),
        [b'-', text @ ..] => Ok(Err(String::from_utf8_lossy(text).replace(char::is_control, " "))),
        [] => Err(closed()),
        _ => {
            Err(refusal("it does not speak Redis's protocol. Check the port, and tls-replication"))
        }
    }
}

fn closed() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "it has closed the connection")
}

async fn send_all(
    mut sink: impl AsyncWrite + Unpin,
    queued: &mut Receiver<Envelope>,
    max_idle: Duration,
) -> io::Result<()> {
    let mut buffer = Vec::new();
    while let Ok(Some(first)) = timeout(max_idle, queued.recv()).await {
        buffer = framed(buffer, |buffer| first.encode(buffer));
        while buffer.len() < FULL_WRITE
            && let Ok(next) = queued.try_recv()
        {
            buffer = framed(buffer, |buffer| next.encode(buffer));
        }
        sink.write_all(&buffer).await?;
        sink.flush().await?;
        buffer.clear();
        buffer.shrink_to(2 * FULL_WRITE);
    }
    Ok(())
}

async fn hear_all(
    mut source: impl AsyncRead + Unpin,
    address: &Address,
    driver: &Driver,
) -> io::Result<Infallible> {
    let mut buffer = Vec::new();
    loop {
        read_message(&mut source, &mut buffer, MAX_PONG).await?;
        let pong = Pong::decode(&buffer).map_err(io::Error::other)?;
        driver.with_member(|member, keeper, now| member.hear(address.clone(), pong, keeper, now));
    }
}

/// Takes over the connection of a client whose `PSYNC` has named the members' protocol. The link
/// lasts only while `user` has the right to that.
pub(crate) async fn serve_member(server: &Server, mut stream: Stream, user: Vec<u8>) {
    let Some(Running { driver, runtime }) = server.shared.group.running.get().cloned() else {
        return;
    };
    let mut link = runtime.spawn(async move {
        let Err(error) = async {
            stream.move_to_this_runtime()?;
            receive_all(BufReader::with_capacity(READ_SIZE, stream), driver).await
        }
        .await;
        match error.kind() {
            ErrorKind::InvalidData => tracing::warn!("Closing a link from a member: {error}"),
            _ => tracing::debug!("Lost a link from a member: {error}"),
        }
    });
    tokio::select! {
        _ = &mut link => {}
        () = until_revoked(server, &user) => link.abort(),
    }
}

async fn until_revoked(server: &Server, user: &[u8]) {
    loop {
        let change = server.shared.group.has_user_change.notified();
        if !server.with_state_even_if_busy(|state| state.engine.may_link(user)) {
            return tracing::warn!("Closing a link from a member, as its user may no longer PSYNC");
        }
        change.await;
    }
}

async fn receive_all(mut stream: BufReader<Stream>, driver: &Driver) -> io::Result<Infallible> {
    let mut buffer = Vec::new();
    loop {
        read_message(&mut stream, &mut buffer, u64::MAX).await?;
        let envelope = Envelope::decode(&buffer)
            .map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?;
        buffer.clear();
        buffer.shrink_to(2 * FULL_WRITE);
        if let Some(pong) =
            driver.with_member(|member, keeper, now| member.receive(envelope, keeper, now))
        {
            stream.write_all(&framed(Vec::new(), |buffer| pong.encode(buffer))).await?;
            stream.flush().await?;
        }
        // Reading from the buffer never yields by itself.
        tokio::task::consume_budget().await;
    }
}

fn framed(mut buffer: Vec<u8>, encode: impl FnOnce(Vec<u8>) -> Vec<u8>) -> Vec<u8> {
    let start = buffer.len();
    buffer.extend([0; LENGTH_BYTES]);
    let mut buffer = encode(buffer);
    let len = (buffer.len() - start - LENGTH_BYTES) as u64;
    buffer[start..][..LENGTH_BYTES].copy_from_slice(&len.to_be_bytes());
    buffer
}

/// The buffer grows with the bytes that come, and not on the word of the length.
async fn read_message(
    source: &mut (impl AsyncRead + Unpin),
    buffer: &mut Vec<u8>,
    max_len: u64,
) -> io::Result<()> {
    let len = source
        .read_u64()
        .await
        .map_err(|error| if error.kind() == ErrorKind::UnexpectedEof { closed() } else { error })?;
    buffer.clear();
    let count = source.take(len.min(max_len)).read_to_end(buffer).await?;
    if count as u64 == len { Ok(()) } else { Err(closed()) }
}
