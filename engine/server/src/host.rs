//! What the engine's commands ask of the server.

use std::sync::atomic::Ordering;
use std::time::Duration;

use amber_commands::group::{GroupAnswer, GroupRequest, GroupView};
use amber_commands::{
    Address, BackupAction, BackupReport, BufferSizes, Busy, ClientId, ClockHost, ConfigHost,
    CpuTime, EngineData, Error, Info, LoadedData, MemoryHost, MemoryReport, Migration,
    PersistenceHost, ProcessHost, Reconfigured, Reload, Shutdown, StatsHost, Synced, UserLine,
};
use amber_resp::EffectOffset;
use amber_time::{Now, Uptime};
use nix::sys::resource::UsageWho;

use crate::config::{Config, set_failed};
use crate::cycle_clock::CycleClock;
use crate::info::{Vitals, cpu_time};
use crate::memory::compactor::Compactor;
use crate::migrate::Migrator;
use crate::persistence::Persistence;
use crate::server::{Shared, now};
use crate::{cluster, config_file, logging, memory, service, system, users};

pub(crate) struct ServerHost {
    pub(crate) config: Config,
    pub(crate) persistence: Persistence,
    pub(crate) vitals: Vitals,
    pub(crate) migrator: Migrator,
    pub(crate) compactor: Compactor,
    pub(crate) shared: &'static Shared,
    clock: CycleClock,
}

impl ServerHost {
    pub(crate) fn new(config: Config, shared: &'static Shared) -> Self {
        let host = Self {
            config,
            persistence: Persistence::default(),
            vitals: Vitals::new(),
            migrator: Migrator::default(),
            compactor: Compactor::default(),
            shared,
            clock: CycleClock::default(),
        };
        host.publish_config();
        host
    }

    /// Moves to the addresses and certificates of `config`, or stays with the old ones.
    fn listen_as_in(&self, config: &Config, names: &[&[u8]]) -> Result<(), Error> {
        let listeners = &self.shared.listeners;
        let (name, cause) = if config.port != self.config.port {
            ("port", "Unable to listen on this port")
        } else if config.tls.port != self.config.tls.port {
            ("tls-port", "Unable to listen on this port")
        } else if config.bind != self.config.bind {
            ("bind", "Failed to bind to specified addresses")
        } else {
            let is_tls = |name: &&&[u8]| name.to_ascii_lowercase().starts_with(b"tls-");
            let Some(name) = names.iter().find(is_tls) else { return Ok(()) };
            return listeners.renew_tls(config).map_err(|error| {
                let cause = format!("Unable to update TLS configuration: {error}");
                set_failed(&String::from_utf8_lossy(name), &cause)
            });
        };
        listeners.open(config).map_err(|error| {
            if let Err(error) = listeners.open(&self.config) {
                tracing::error!("No new client can connect. {error}");
            }
            set_failed(name, &format!("{cause}. {error}"))
        })
    }

    fn refuse_member(&self) -> Result<(), Error> {
        let refusal =
            Error::fixed("ERR The data of a member is its group's, and cannot be reloaded");
        if self.config.is_member() { Err(refusal) } else { Ok(()) }
    }

    /// Passes on the settings that are read without the lock.
    fn publish_config(&self) {
        logging::set_level(self.config.log_level);
        self.shared.group.configure(&self.config);
        self.shared.busy_poll.set_window(self.config.busy_poll_micros);
        self.shared.max_query_buffer.store(self.config.max_query_buffer, Ordering::Relaxed);
    }
}

impl ClockHost for ServerHost {
    #[inline]
    fn now(&self) -> Now {
        let now = now();
        self.clock.set(now.uptime);
        now
    }

    #[inline]
    fn uptime(&self) -> Uptime {
        self.clock.read()
    }

    fn sleep(&mut self, duration: Duration) {
        std::thread::sleep(duration);
    }
}

impl MemoryHost for ServerHost {
    #[inline]
    fn used_memory(&self) -> usize {
        memory::used()
    }

    #[inline]
    fn log_buffer_bytes(&self) -> usize {
        self.persistence.buffer_bytes()
    }

    fn memory_report(&mut self) -> MemoryReport {
        self.vitals.memory.report()
    }

    fn purge_memory(&mut self) -> Result<(), Error> {
        memory::purge().map_err(|cause| Error::new(format!("ERR cannot purge memory: {cause}")))
    }
}

impl StatsHost for ServerHost {
    fn info(&mut self, data: EngineData<'_>, section: &str, info: &mut Info) {
        self.persistence.info(&data, section, info);
        self.compactor.info(section, info);
        self.vitals.info(&self.config, self.shared, section, info);
    }

    fn recent_buffer_peaks(&self) -> BufferSizes {
        self.vitals.buffer_peaks(self.shared)
    }

    fn cpu_time(&self) -> CpuTime {
        cpu_time(UsageWho::RUSAGE_SELF).unwrap_or_default()
    }

    fn reset_stats(&mut self) {
        self.vitals.reset(self.shared);
        self.persistence.reset_stats();
        self.compactor.reset_stats();
    }
}

impl ConfigHost for ServerHost {
    fn config(&self) -> Vec<(&'static str, Vec<u8>)> {
        self.config.values()
    }

    fn set_config(
        &mut self,
        pairs: &[[&[u8]; 2]],
        protected_too: bool,
    ) -> Result<Reconfigured, Error> {
        let config = self.config.with(pairs, protected_too)?;
        self.listen_as_in(&config, &pairs.iter().map(|[name, _]| *name).collect::<Vec<_>>())?;
        if config.max_clients > self.config.max_clients {
            system::warn_of_open_files(&config);
        }
        config.report_inert(Some(&self.config));
        let new = Reconfigured {
            engine: config.engine.clone(),
            cluster: cluster::settings(&config).ok(),
        };
        self.config = config;
        self.publish_config();
        Ok(new)
    }

    fn apply_config(&mut self, data: EngineData<'_>) {
        self.compactor.configure(&self.config.compaction);
        self.persistence.configure(data, &self.config);
    }

    fn rewrite_config(&mut self, data: EngineData<'_>) -> Result<(), Error> {
        config_file::rewrite(&self.config, &data)
    }

    fn users_changed(&mut self, users: usize) {
        self.persistence.note_users_changed(users);
        self.shared.group.note_users_changed();
    }

    fn read_acl_file(&mut self) -> Result<Vec<UserLine>, Error> {
        users::read(&self.config).map_err(|error| Error::new(format!("ERR {error}")))
    }

    fn write_acl_file(&mut self, content: &[u8]) -> Result<(), Error> {
        users::write(&self.config, content).map_err(|error| Error::new(format!("ERR {error}")))
    }
}

impl PersistenceHost for ServerHost {
    #[inline]
    fn write_refusal(&self) -> Option<Error> {
        self.persistence.write_refusal()
    }

    #[inline]
    fn secured(&self) -> Option<EffectOffset> {
        Some(self.shared.gate.secured())
    }

    fn synced(&self) -> Synced {
        self.persistence.synced()
    }

    fn save(&mut self, data: EngineData<'_>) -> Result<(), Error> {
        self.persistence.open()?.save(data)
    }

    fn save_in_background(
        &mut self,
        data: EngineData<'_>,
        schedule: bool,
    ) -> Result<&'static str, Error> {
        self.persistence.open()?.save_in_background(data, schedule)
    }

    fn rewrite_log(&mut self, data: EngineData<'_>) -> Result<&'static str, Error> {
        self.persistence.open()?.rewrite_log(data)
    }

    fn change_backup(&mut self, data: EngineData<'_>, action: BackupAction) -> Result<(), Error> {
        self.persistence.open()?.change_backup(data, action)
    }

    fn backup(&mut self) -> Result<BackupReport, Error> {
        Ok(self.persistence.open()?.backup())
    }

    fn last_save(&self) -> i64 {
        self.persistence.last_save()
    }

    fn flushed_all(&mut self) {
        if let Ok(folder) = self.persistence.open() {
            folder.flushed_all();
        }
    }

    fn reload_dump(&mut self, data: EngineData<'_>, how: Reload) -> Result<LoadedData, Error> {
        self.refuse_member()?;
        self.persistence.open()?.reload_dump(data, how)
    }

    fn reload_log(&mut self, data: EngineData<'_>) -> Result<LoadedData, Error> {
        self.refuse_member()?;
        self.persistence.open()?.reload_log(data)
    }
}

impl ProcessHost for ServerHost {
    fn shut_down(&mut self, data: EngineData<'_>, how: Shutdown) -> Error {
        if let Err(error) = self.persistence.close(data, how) {
            return error;
        }
        service::end();
        tracing::warn!("AmberKV is now ready to exit");
        std::process::exit(0)
    }

    fn migrate(
        &mut self,
        data: EngineData<'_>,
        migration: &Migration<'_>,
    ) -> Vec<Result<(), Error>> {
        if migration.needed > self.shared.gate.secured() {
            self.persistence.loaded().secure(data, migration.needed);
        }
        match self.shared.gate.failure() {
            Some(failure) => vec![Err(failure)],
            None if migration.needed > self.shared.gate.secured() => {
                vec![Err(Error::fixed("MASTERDOWN The group has not committed these keys"))]
            }
            None => self.migrator.send(migration, &self.config),
        }
    }

    fn primary_changed(&mut self, primary: Option<&Address>) {
        // A cluster's node keeps that in its own file.
        self.config.link.primary = primary.filter(|_| !self.config.is_cluster()).cloned();
        self.persistence.note_news();
        logging::set_role(primary.is_some());
        self.shared.primary_changes.send_modify(|count| *count += 1);
    }

    #[inline]
    fn has_lease(&self) -> bool {
        self.shared.group.has_lease()
    }

    fn group(&self) -> GroupView {
        self.persistence
            .with_member(|member, keeper, now| member.view(keeper, now))
            .unwrap_or_default()
    }

    fn ask_group(&mut self, client: ClientId, mut request: GroupRequest) -> Option<GroupAnswer> {
        if let GroupRequest::Create { own, .. } = &mut request {
            let port = self.config.announced_port().to_string();
            own.extend(Address::parse(&self.config.link.announced_host, port.as_bytes()));
        }
        let client = i64::from(client).cast_unsigned();
        self.persistence
            .with_member(|member, keeper, now| member.request(client, request, keeper, now))?
    }

    fn take_group_answer(&mut self, client: ClientId) -> Option<GroupAnswer> {
        self.persistence
            .with_member(|member, _, _| member.take_answer(i64::from(client).cast_unsigned()))?
    }

    fn count_members_holding(&mut self, offset: EffectOffset) -> usize {
        self.persistence.with_member(|member, _, _| member.count_holding(offset)).unwrap_or(0)
    }

    fn serve_while_busy(&mut self, engine: Busy<'_>) {
        self.shared.busy_script.serve_clients(engine, self);
    }
}
