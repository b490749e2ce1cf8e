//! A program that writes through a real client library, and prints each write that was confirmed.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use crate::{Server, wait_until};

/// Dropping it ends the program.
#[derive(Debug)]
pub struct Writer {
    process: Child,
    confirmed: Arc<Mutex<Vec<String>>>,
}

impl Writer {
    /// The servers' ports are its last arguments.
    pub fn start<'a>(command: &mut Command, servers: impl IntoIterator<Item = &'a Server>) -> Self {
        command.args(servers.into_iter().map(|server| server.port().to_string()));
        let mut process = command.stdout(Stdio::piped()).spawn().expect("the program runs");
        let lines = BufReader::new(process.stdout.take().expect("it is piped")).lines();
        let confirmed = Arc::<Mutex<Vec<_>>>::default();
        let sink = Arc::clone(&confirmed);
        std::thread::spawn(move || {
            lines.map_while(Result::ok).for_each(|line| sink.lock().expect("no panic").push(line));
        });
        Self { process, confirmed }
    }

    #[track_caller]
    pub fn wait_for_more(&self) {
        let count = || self.confirmed.lock().expect("no panic").len();
        let goal = count() + 20;
        wait_until("more writes are confirmed", || count() >= goal);
    }

    /// The lines that it has printed.
    pub fn finish(self) -> Vec<String> {
        self.confirmed.lock().expect("no panic").clone()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).expect("the program ends");
    }
}
