//! A client that writes all through a test, to whichever member takes it.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use amberkv_tests::group::Group;
use amberkv_tests::{Connection, Value, wait_until};

const SCRIPT: &str = "redis.call('RPUSH', 'a', ARGV[1]) return {redis.call('RPUSH', 'b', ARGV[1])}";
/// After so long it tries the next member, as this one may be frozen.
const MAX_SILENCE: Duration = Duration::from_secs(1);

/// Appends rising numbers to the lists `a` and `b`, in transactions and scripts by turns.
pub(super) struct Writer {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    acknowledged: Mutex<Vec<u64>>,
    refused: Mutex<Vec<u64>>,
    is_over: AtomicBool,
}

impl Writer {
    /// Returns once some writes are acknowledged.
    pub(super) fn start(group: &Group) -> Self {
        let ports = Vec::from_iter(group.running().into_iter().map(|place| group.port(place)));
        let shared = Arc::new(Shared::default());
        let for_thread = Arc::clone(&shared);
        let thread = Some(thread::spawn(move || keep_writing(&ports, &for_thread)));
        let writer = Self { shared, thread };
        writer.wait_for_more();
        writer
    }

    #[track_caller]
    pub(super) fn wait_for_more(&self) {
        let count = || self.shared.acknowledged.lock().unwrap().len();
        let goal = count() + 10;
        wait_until("more writes are acknowledged", || count() >= goal);
    }

    /// Each acknowledged write must be there, no refused one, and none twice or in part.
    #[track_caller]
    pub(super) fn finish(mut self, group: &Group) {
        self.wait_for_more();
        self.shared.is_over.store(true, Ordering::SeqCst);
        self.thread.take().unwrap().join().unwrap();
        let read = "return {redis.call('LRANGE', 'a', 0, -1), redis.call('LRANGE', 'b', 0, -1)}";
        let lists = group.call(&format!("EVAL_RO \"{read}\" 0"));
        let Some([a, b]) = lists.as_items() else { panic!("{lists}") };
        assert_eq!(a, b);
        let number = |item: &Value| item.to_string().trim_matches('"').parse::<u64>().unwrap();
        let found = BTreeSet::from_iter(a.as_items().unwrap().iter().map(number));
        assert_eq!(found.len(), a.as_items().unwrap().len(), "a write is there twice");
        let mut lost = self.shared.acknowledged.lock().unwrap().clone();
        lost.retain(|number| !found.contains(number));
        assert!(lost.is_empty(), "acknowledged and lost: {lost:?}");
        let mut kept = self.shared.refused.lock().unwrap().clone();
        kept.retain(|number| found.contains(number));
        assert!(kept.is_empty(), "refused and kept: {kept:?}");
        group.wait_until_alike();
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.shared.is_over.store(true, Ordering::SeqCst);
    }
}

fn keep_writing(ports: &[u16], shared: &Shared) {
    let mut ports = ports.iter().cycle();
    let mut connection = None;
    for number in (0..).take_while(|_| !shared.is_over.load(Ordering::SeqCst)) {
        connection = connection.or_else(|| connect(*ports.next()?));
        match connection.as_mut().and_then(|connection| write(connection, number)) {
            Some(Value::Array(_)) => shared.acknowledged.lock().unwrap().push(number),
            Some(_) => {
                shared.refused.lock().unwrap().push(number);
                connection = None;
            }
            None => connection = None,
        }
        // Leaves the processor to the servers.
        thread::sleep(Duration::from_millis(if connection.is_some() { 2 } else { 10 }));
    }
}

fn connect(port: u16) -> Option<Connection> {
    let mut connection = Connection::open(port).ok()?;
    connection.client.stream().get_ref().set_read_timeout(Some(MAX_SILENCE)).unwrap();
    Some(connection)
}

/// `None` if the outcome is unknown.
fn write(Connection { client }: &mut Connection, number: u64) -> Option<Value> {
    let text = number.to_string();
    if number.is_multiple_of(2) {
        return client.call(&["EVAL", SCRIPT, "0", &text]).ok();
    }
    let lines = [&["MULTI"][..], &["RPUSH", "a", &text], &["RPUSH", "b", &text], &["EXEC"]];
    lines.iter().for_each(|line| client.queue(line));
    let replies: Result<Vec<_>, _> = lines.iter().map(|_| client.receive()).collect();
    replies.ok()?.pop()
}
