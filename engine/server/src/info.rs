//! The fields of `INFO` that are about the process.

use std::cell::Cell;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use amber_commands::{BufferSizes, CpuTime, Info, InfoValue, REDIS_VERSION};
use amber_resp::HistoryId;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::config::Config;
use crate::server::{Shared, unix_micros};
use crate::{VERSION, memory, service};

/// How often [`Vitals::sample`] is called.
pub(crate) const TICK: Duration = Duration::from_millis(100);
/// The rates are averages over this many ticks.
const SAMPLES: usize = 16;
/// The peaks of clients' buffers are those of this many ticks: eight seconds, as in Redis.
const PEAK_SAMPLES: usize = 80;

pub(crate) struct Vitals {
    started: Instant,
    run_id: String,
    pub(crate) memory: memory::Gauge,
    samples: VecDeque<Sample>,
    buffer_peaks: VecDeque<BufferSizes>,
    serving_cpu: CpuTime,
}

struct Sample {
    at: Instant,
    commands: u64,
    bytes_read: u64,
    bytes_written: u64,
}

impl Vitals {
    pub(crate) fn new() -> Self {
        Self {
            started: Instant::now(),
            run_id: random_id(),
            memory: memory::Gauge::new(),
            samples: VecDeque::new(),
            buffer_peaks: VecDeque::new(),
            serving_cpu: CpuTime::default(),
        }
    }

    pub(crate) fn sample(&mut self, commands: u64, shared: &Shared) {
        if self.samples.len() == SAMPLES {
            self.samples.pop_front();
        }
        let (bytes_read, bytes_written) = (shared.bytes_read.get(), shared.bytes_written.get());
        self.samples.push_back(Sample { at: Instant::now(), commands, bytes_read, bytes_written });
        self.buffer_peaks.truncate(PEAK_SAMPLES - 1);
        self.buffer_peaks.push_front(BufferSizes {
            input: shared.input_peak.take(),
            output: shared.output_peak.take(),
        });
        self.count_serving_cpu();
        self.memory.note_peak();
        memory::release_cache();
    }

    pub(crate) fn buffer_peaks(&self, shared: &Shared) -> BufferSizes {
        let newest =
            BufferSizes { input: shared.input_peak.get(), output: shared.output_peak.get() };
        self.buffer_peaks.iter().copied().fold(newest, BufferSizes::max)
    }

    /// Adds what this thread has used since it last came here. Serving passes from thread to thread
    /// at times, so no one thread's clock would do.
    fn count_serving_cpu(&mut self) {
        thread_local! {
            static COUNTED: Cell<CpuTime> = Cell::default();
        }
        let Some(now) = cpu_time(UsageWho::RUSAGE_THREAD) else { return };
        let before = COUNTED.replace(now);
        self.serving_cpu.system += now.system - before.system;
        self.serving_cpu.user += now.user - before.user;
    }

    fn cpu(&mut self, info: &mut Info) {
        self.count_serving_cpu();
        let times = [
            ("", cpu_time(UsageWho::RUSAGE_SELF)),
            ("_children", cpu_time(UsageWho::RUSAGE_CHILDREN)),
            ("_main_thread", Some(self.serving_cpu)),
        ];
        for (suffix, time) in times {
            let Some(time) = time else { continue };
            for (name, micros) in [("sys", time.system), ("user", time.user)] {
                let seconds = InfoValue::Decimal { value: micros as f64 / 1e6, places: 6 };
                info.field(format_args!("used_cpu_{name}{suffix}"), seconds);
            }
        }
    }

    pub(crate) fn reset(&mut self, shared: &Shared) {
        self.samples.clear();
        shared.bytes_read.reset();
        shared.bytes_written.reset();
        shared.reads.reset();
        shared.writes.reset();
        shared.rejected_connections.reset();
        shared.query_buffer_disconnections.reset();
        shared.output_buffer_disconnections.reset();
    }

    pub(crate) fn info(
        &mut self,
        config: &Config,
        shared: &Shared,
        section: &str,
        info: &mut Info,
    ) {
        match section {
            "server" => self.server(config, info),
            "clients" => info.field("maxclients", config.max_clients),
            "memory" => info.size("total_system_memory", system_memory()),
            "stats" => self.stats(shared, info),
            "cpu" => self.cpu(info),
            _ => {}
        }
    }

    fn server(&self, config: &Config, info: &mut Info) {
        let uptime = self.started.elapsed().as_secs();
        info.field("redis_version", REDIS_VERSION);
        info.field("amberkv_version", VERSION);
        info.field("redis_mode", if config.is_cluster() { "cluster" } else { "standalone" });
        info.field("os", format_args!("{} {}", std::env::consts::OS, std::env::consts::ARCH));
        info.field("arch_bits", usize::BITS);
        info.field("process_id", std::process::id());
        info.field("process_supervised", if service::is_supervised() { "systemd" } else { "no" });
        info.field("run_id", &self.run_id);
        info.field("tcp_port", if config.port == 0 { config.tls.port } else { config.port });
        info.field("server_time_usec", unix_micros());
        info.field("uptime_in_seconds", uptime);
        info.field("uptime_in_days", uptime / 86_400);
        info.field("hz", 1000 / TICK.as_millis());
        info.field("executable", std::env::current_exe().unwrap_or_default().display().to_string());
        info.field("config_file", config.file.clone().unwrap_or_default().display().to_string());
    }

    fn stats(&self, shared: &Shared, info: &mut Info) {
        let rate = |of: fn(&Sample) -> u64| match (self.samples.front(), self.samples.back()) {
            (Some(first), Some(last)) if last.at > first.at => {
                of(last).saturating_sub(of(first)) as f64 / (last.at - first.at).as_secs_f64()
            }
            _ => 0.0,
        };
        let kilobytes = |of| format!("{:.2}", rate(of) / 1024.0);
        info.field("instantaneous_ops_per_sec", rate(|sample| sample.commands) as u64);
        info.field("total_net_input_bytes", shared.bytes_read.get());
        info.field("total_net_output_bytes", shared.bytes_written.get());
        info.field("instantaneous_input_kbps", kilobytes(|sample| sample.bytes_read));
        info.field("instantaneous_output_kbps", kilobytes(|sample| sample.bytes_written));
        info.field("total_reads_processed", shared.reads.get());
        info.field("total_writes_processed", shared.writes.get());
        info.field("rejected_connections", shared.rejected_connections.get());
        let disconnections = shared.query_buffer_disconnections.get();
        info.field("client_query_buffer_limit_disconnections", disconnections);
        let disconnections = shared.output_buffer_disconnections.get();
        info.field("client_output_buffer_limit_disconnections", disconnections);
    }
}

/// Forty hexadecimal digits, as Redis's ids have.
pub(crate) fn random_id() -> String {
    HistoryId::from_random(fastrand::u128(..), fastrand::u32(..)).to_string()
}

pub(crate) fn cpu_time(who: UsageWho) -> Option<CpuTime> {
    let usage = getrusage(who).ok()?;
    Some(CpuTime {
        system: usage.system_time().num_microseconds(),
        user: usage.user_time().num_microseconds(),
    })
}

/// The machine's RAM, whatever a cgroup allows of it, as in Redis.
fn system_memory() -> usize {
    nix::sys::sysinfo::sysinfo().map_or(0, |system| system.ram_total() as usize)
}
