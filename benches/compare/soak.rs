//! AmberKV and Redis side by side for a long time, as caches with the log on and the same mixed load.

use std::thread;
use std::time::{Duration, Instant};

use amberkv_tests::{Peer, Server};

use crate::data::{self, accept_replies};
use crate::process;
use crate::traffic::{Waits, beside};
use crate::trial::Trial;

const PERIODS: u32 = 10;
const SETTINGS: [[&str; 2]; 4] = [
    ["--appendonly", "yes"],
    ["--save", ""],
    ["--maxmemory", "100mb"],
    ["--maxmemory-policy", "allkeys-lru"],
];
/// Several times what fits.
const KEYS: usize = 2_000_000;
const BETWEEN_PIPELINES: Duration = Duration::from_millis(5);
const COMMANDS_PER_PIPELINE: usize = 50;
const BETWEEN_VISITS: Duration = Duration::from_millis(20);
const BETWEEN_SAMPLES: Duration = Duration::from_secs(1);
/// Values grow for this long and then begin small again, which leaves the allocator sparse slabs.
const DRIFT_SECONDS: u64 = 180;
const LONGEST_VALUE: usize = 1000;

struct Period {
    /// The highest of the samples, in bytes.
    resident: u64,
    waits: Waits,
}

struct Course {
    periods: Vec<Period>,
    /// What the load has brought about, as fields of `INFO`.
    totals: String,
}

pub(crate) fn run(duration: Duration) {
    let servers = [Some(Peer::Redis88), None]
        .map(|peer| Trial::new(peer, 1.0).start_with(SETTINGS.as_flattened()));
    let [redis, ours] = thread::scope(|scope| {
        let courses = servers.each_ref().map(|server| scope.spawn(move || soak(server, duration)));
        courses.map(|course| course.join().expect("the load runs to its end"))
    });
    println!("Each cell has Redis's figure, and then AmberKV's.\n");
    println!("| Until minute | Highest resident (MB) | Wait, p99.9 (ms) | Longest wait (ms) |");
    println!("|---|---|---|---|");
    for (number, periods) in (1..).zip(redis.periods.iter().zip(&ours.periods)) {
        let cell = |figure: fn(&Period) -> f64| {
            format!("{:.1}, {:.1}", figure(periods.0), figure(periods.1))
        };
        println!(
            "| {:.1} | {} | {} | {} |",
            (duration * number / PERIODS).as_secs_f64() / 60.0,
            cell(|period| period.resident as f64 / 1e6),
            cell(|period| period.waits.nearly_longest().as_secs_f64() * 1e3),
            cell(|period| period.waits.longest().as_secs_f64() * 1e3),
        );
    }
    println!("\nRedis: {}\nAmberKV: {}", redis.totals, ours.totals);
}

fn soak(server: &Server, duration: Duration) -> Course {
    let mut load = MixedLoad::new();
    let mut connection = server.connect();
    let send_pipeline = || {
        let commands = (0..COMMANDS_PER_PIPELINE).map(|_| load.next_command());
        commands.for_each(|command| connection.client.queue(&Vec::from_iter(command.split(' '))));
        accept_replies(&mut connection, COMMANDS_PER_PIPELINE);
    };
    let mut periods = Vec::new();
    beside(BETWEEN_PIPELINES, send_pipeline, || {
        beside(BETWEEN_VISITS, visitor(server), || {
            periods.extend((0..PERIODS).map(|_| watch(server, duration / PERIODS)));
        });
    });
    let fields = [
        "total_commands_processed",
        "total_connections_received",
        "total_error_replies",
        "expired_keys",
        "evicted_keys",
        "aof_rewrites",
    ];
    let mut connection = server.connect();
    let totals = fields.map(|field| format!("{field} {}", connection.info(field))).join(", ");
    Course { periods, totals }
}

fn watch(server: &Server, duration: Duration) -> Period {
    let mut resident = 0;
    let sample = || resident = resident.max(process::resident(server));
    let waits = Waits::during(server, "INCR counter", || {
        beside(BETWEEN_SAMPLES, sample, || thread::sleep(duration));
    });
    Period { resident, waits }
}

/// Each call is a client that connects, reads a page of 20 KB, and goes.
fn visitor(server: &Server) -> impl FnMut() + Send {
    let page = data::value(20_000);
    move || {
        let mut connection = server.connect();
        connection.client.queue(&[&b"SET"[..], b"page", &page, b"NX"]);
        connection.client.queue(&["GET", "page"]);
        accept_replies(&mut connection, 2);
    }
}

struct MixedLoad {
    random: fastrand::Rng,
    began: Instant,
    text: String,
}

impl MixedLoad {
    fn new() -> Self {
        let text = String::from_utf8(data::value(LONGEST_VALUE)).expect("letters and digits");
        Self { random: fastrand::Rng::with_seed(1), began: Instant::now(), text }
    }

    fn next_command(&mut self) -> String {
        let drift = (self.began.elapsed().as_secs() % DRIFT_SECONDS) as usize;
        let value = &self.text[..50 + drift * 3 + self.random.usize(..100)];
        let key = self.random.usize(..KEYS);
        let collection = key % 5000;
        let member = self.random.usize(..200);
        let seconds = self.random.usize(1..60);
        match self.random.usize(..20) {
            0..5 => format!("SET string:{key} {value}"),
            5..8 => format!("SET string:{key} {value} EX {seconds}"),
            8..11 => format!("GET string:{key}"),
            11 => format!("DEL string:{key}"),
            12 => format!("INCR count:{key}"),
            13 => format!("HSET hash:{collection} field:{member} {key}"),
            14 => format!("HSETEX hash:{collection} EX {seconds} FIELDS 1 field:{member} {key}"),
            15 => format!("LPUSH list:{collection} {value}"),
            16 => format!("LTRIM list:{collection} 0 9"),
            17 => format!("ZADD board:{} {key} player:{member}", collection / 10),
            18 => format!("SADD set:{collection} tag:{member}"),
            _ => format!("XADD stream:{} MAXLEN ~ 200 * text {value}", collection / 100),
        }
    }
}
