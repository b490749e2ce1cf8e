//! One client of an engine, with a clock that moves a millisecond at each request.

use std::time::Duration;

use amber_commands::{Batch, ClientId, Endpoints, Engine, OfflineHost, Output, Settings, Status};
use amber_resp::client::Value;
use amber_resp::writer::without_writer_lines;
use amber_resp::{EffectOffset, parse_command, parse_i64, split_words};
use amber_store::snapshot::{self, Format, Label, LoadOptions};
use amber_store::{Millis, Store};
use amber_time::{Now, Uptime};

const DATABASES: usize = 16;
const START: Millis = 1_700_000_000_000;

/// These may rightly run or allocate without end, or change what later commands may do.
const LEFT_OUT: &[&str] = &["eval", "fcall", "function", "script", "acl", "client"];

struct Clock(Millis);

impl Clock {
    fn host(&self) -> OfflineHost {
        let uptime = Uptime::START + Duration::from_millis(self.0.abs_diff(START));
        OfflineHost(Now { uptime, unix_micros: self.0 * 1000 })
    }
}

pub struct Session {
    engine: Engine,
    client: ClientId,
    clock: Clock,
}

impl Default for Session {
    fn default() -> Self {
        fastrand::seed(0);
        let mut engine = new_engine();
        engine.effects().restart(true);
        let client = engine.connect(Endpoints::default(), Box::new(|| {}), Uptime::START);
        Self { engine, client, clock: Clock(START) }
    }
}

/// Its limits are low, so that a few commands reach the large encodings.
fn new_engine() -> Engine {
    let mut settings = Settings::default();
    settings.max_bulk_len = 1 << 16;
    settings.max_repeating_reply = 1 << 20;
    // No memory is counted here, so this bounds only the size of a filter or a sketch.
    settings.max_memory = 1 << 16;
    let limits = &mut settings.store.limits;
    limits.hash_max_listpack_entries = 4;
    limits.list_max_listpack_size = 3;
    limits.set_max_intset_entries = 4;
    limits.set_max_listpack_entries = 4;
    limits.zset_max_listpack_entries = 4;
    limits.stream_node_max_entries = 3;
    limits.hll_sparse_max_bytes = 40;
    Engine::new(DATABASES, settings)
}

impl Session {
    /// Runs one request, and gives its first reply. All of its output must be well formed.
    pub fn call(&mut self, words: &[&[u8]]) -> Option<Value> {
        let mut batch = Batch::default();
        batch.words().extend(words);
        batch.end_request();
        self.clock.0 += 1;
        self.engine.execute(self.client, &batch, &mut self.clock.host());
        let mut output = Output::default();
        if let Status::Blocked { .. } = self.engine.collect(self.client, &mut output).status {
            self.engine.time_out(self.client, &mut self.clock.host());
            self.engine.collect(self.client, &mut output);
        }
        let (mut bytes, mut first) = (output.sendable(EffectOffset::MAX), None);
        while !bytes.is_empty() {
            let reply = Value::read(&mut bytes).expect("replies are well formed");
            first.get_or_insert(reply);
        }
        first
    }

    /// Runs lines as typed into `redis-cli`.
    pub fn run_lines(&mut self, text: &[u8]) {
        for words in text.split(|&byte| byte == b'\n').filter_map(|line| split_words(line).ok()) {
            let words: Vec<_> = words.iter().map(Vec::as_slice).collect();
            if is_bounded(&words) {
                self.call(&words);
            }
        }
    }

    /// The commands for the log so far.
    pub fn take_effects(&mut self) -> Vec<u8> {
        let mut effects = Vec::new();
        self.engine.data().take_effects(&mut effects);
        effects
    }

    pub fn dump(&mut self) -> Vec<u8> {
        let label = Label { redis_version: amber_commands::REDIS_VERSION, now: START, aux: &[] };
        let written =
            snapshot::write(self.engine.core().store, Format::default(), label, Vec::new());
        written.expect("all that is in memory can be saved").0
    }

    /// Both the log and a dump must give back the data that is in memory.
    pub fn check_recovery(mut self) {
        let now = self.clock.0;
        let mut loaded = Store::new(DATABASES, Default::default());
        let options =
            LoadOptions { now, keep_expired: true, replace: false, takes_slot_imports: false };
        snapshot::load(&self.dump(), &mut loaded, options, &|_| {}).expect("our dump loads");
        let replayed = replay(&without_writer_lines(&self.take_effects()), now);
        let in_memory = self.engine.into_store().digest(now);
        assert_eq!(loaded.digest(now), in_memory, "the dump differs from memory");
        assert_eq!(replayed.digest(now), in_memory, "the log differs from memory");
    }
}

fn is_bounded(words: &[&[u8]]) -> bool {
    let Some(name) = words.first().map(|name| name.to_ascii_lowercase()) else { return false };
    let repeats_often =
        || words.iter().any(|word| parse_i64(word).is_some_and(|count| count < -1000));
    let is_sample = name.get(1..5) == Some(b"rand");
    let is_left_out = LEFT_OUT.iter().any(|prefix| name.starts_with(prefix.as_bytes()));
    !(is_left_out || is_sample && repeats_often())
}

fn replay(mut log: &[u8], now: Millis) -> Store {
    let (mut engine, mut db) = (new_engine(), 0);
    while !log.is_empty() {
        let mut words = Vec::new();
        let len = parse_command(log, &mut words).ok().flatten().expect("effects are whole");
        match words[..] {
            [b"SELECT", index] => db = parse_i64(index).expect("an index") as u32,
            [b"MULTI" | b"EXEC"] => {}
            _ => engine.replay([(db, &words[..])], now).expect("our effects replay"),
        }
        log = &log[len..];
    }
    engine.into_store()
}
