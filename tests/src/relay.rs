//! A TCP relay on loopback, for links that a test cuts.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

/// Passes each connection on to a server. Its threads end with the process.
#[derive(Debug)]
pub struct Relay {
    port: u16,
    shared: Arc<Shared>,
}

#[derive(Debug)]
struct Shared {
    /// How many more bytes may come from the server.
    allowance: AtomicUsize,
    sockets: Mutex<Vec<TcpStream>>,
}

impl Relay {
    pub fn to(server_port: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
        let port = listener.local_addr().expect("it is bound").port();
        let shared = Arc::new(Shared { allowance: usize::MAX.into(), sockets: Mutex::default() });
        let for_thread = Arc::downgrade(&shared);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(shared) = for_thread.upgrade() else { return };
                if let Ok(server) = TcpStream::connect((Ipv4Addr::LOCALHOST, server_port)) {
                    join(&client, &server, shared);
                }
            }
        });
        Self { port, shared }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// After so many more bytes from the server, the rest is held back and nobody is told.
    pub fn allow(&self, bytes: usize) {
        self.shared.allowance.store(bytes, SeqCst);
    }

    pub fn has_stalled(&self) -> bool {
        self.shared.allowance.load(SeqCst) == 0
    }

    /// Closes all connections, and lets new ones pass freely.
    pub fn cut(&self) {
        for socket in self.shared.sockets.lock().expect("no thread panics").drain(..) {
            socket.shutdown(Shutdown::Both).ok();
        }
        self.allow(usize::MAX);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut();
    }
}

fn join(client: &TcpStream, server: &TcpStream, shared: Arc<Shared>) {
    let copy = |socket: &TcpStream| socket.try_clone().expect("a second handle");
    shared.sockets.lock().expect("no thread panics").extend([copy(client), copy(server)]);
    for (from, to, limit) in [(client, server, None), (server, client, Some(shared))] {
        let (from, to) = (copy(from), copy(to));
        thread::spawn(move || {
            // Either end may go at any time.
            to.set_nodelay(true).and_then(|()| pump(&from, &to, limit.as_deref())).ok();
            to.shutdown(Shutdown::Both).ok();
        });
    }
}

fn pump(mut from: &TcpStream, mut to: &TcpStream, limit: Option<&Shared>) -> std::io::Result<()> {
    let mut buffer = [0; 16 * 1024];
    while let count @ 1.. = from.read(&mut buffer)? {
        let mut rest = &buffer[..count];
        while !rest.is_empty() {
            let take = |left: usize| Some(left.saturating_sub(rest.len()));
            let left =
                limit.and_then(|limit| limit.allowance.fetch_update(SeqCst, SeqCst, take).ok());
            match rest.split_at(left.unwrap_or(usize::MAX).min(rest.len())) {
                ([], _) => thread::sleep(Duration::from_millis(2)),
                (now, later) => to.write_all(now).map(|()| rest = later)?,
            }
        }
    }
    Ok(())
}
