//! Keeps a server busy: a counter that rises without a pause, and a rewrite every 250 ms.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::{Connection, Server, wait_until};

const REWRITE_EVERY: Duration = Duration::from_millis(250);

/// Runs `INCR counter` until it is dropped, which has to be before its server is.
#[derive(Debug)]
pub struct Load {
    shared: Arc<Shared>,
    writer: Option<JoinHandle<()>>,
}

#[derive(Debug, Default)]
struct Shared {
    acknowledged: AtomicI64,
    is_over: AtomicBool,
}

impl Load {
    /// Returns once the first write is acknowledged.
    pub fn start(server: &Server) -> Self {
        let (connection, shared) = (server.connect(), Arc::new(Shared::default()));
        let for_writer = Arc::clone(&shared);
        let writer = Some(thread::spawn(move || write(connection, &for_writer)));
        let load = Self { shared, writer };
        wait_until("the load has begun", || load.acknowledged() > 0);
        load
    }

    /// The last value of the counter that the server has replied with.
    pub fn acknowledged(&self) -> i64 {
        self.shared.acknowledged.load(Ordering::SeqCst)
    }

    /// The counter in a server that has started on a restored folder.
    #[track_caller]
    pub fn counter_in(server: &Server) -> i64 {
        server.connect().text("GET counter").parse().expect("the counter is a number")
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.shared.is_over.store(true, Ordering::SeqCst);
        let has_failed = self.writer.take().is_some_and(|writer| writer.join().is_err());
        assert!(!has_failed || thread::panicking(), "the load broke off");
    }
}

fn write(mut connection: Connection, shared: &Shared) {
    let mut next_rewrite = Instant::now();
    while !shared.is_over.load(Ordering::SeqCst) {
        shared.acknowledged.store(connection.int("INCR counter"), Ordering::SeqCst);
        if Instant::now() >= next_rewrite {
            // Refused while the last one still runs.
            connection.call("BGREWRITEAOF");
            next_rewrite = Instant::now() + REWRITE_EVERY;
        }
        // Leaves the processor to the programs under test.
        thread::sleep(Duration::from_micros(200));
    }
}
