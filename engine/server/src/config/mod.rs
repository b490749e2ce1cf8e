//! The configuration. One table of directives feeds the parser, `CONFIG` and the docs.

mod compaction;
mod directive;
mod draft;
mod group;
mod load;
mod manuals;
mod modules;
mod options;
mod output_limits;
mod reference;
mod rewrite;
mod signals;
mod syntax;
mod table;
mod tls;
mod unknown;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use amber_commands::{Address, Error, UserLine};
use amber_persist::{Layout, Preload, SaveRule};
use bstr::ByteSlice;
use tracing::level_filters::LevelFilter;

pub(crate) use compaction::CompactionSettings;
use directive::Change;
use group::GroupSettings;
pub(crate) use load::holds_secrets;
pub(crate) use manuals::write_manuals;
pub(crate) use options::without_secrets;
pub(crate) use reference::summary;
pub(crate) use signals::OnSignal;
pub(crate) use syntax::BindAddress;
pub(crate) use tls::{ClientCertificates, TlsSettings};

#[derive(Debug, Clone)]
pub(crate) struct Config {
    /// The file that it was read from.
    pub(crate) file: Option<PathBuf>,
    pub(crate) port: u16,
    pub(crate) bind: Vec<BindAddress>,
    pub(crate) unix_socket: Option<PathBuf>,
    pub(crate) unix_socket_mode: u32,
    pub(crate) unix_socket_group: String,
    pub(crate) tls: TlsSettings,
    pub(crate) idle_seconds: u32,
    pub(crate) keepalive_seconds: u64,
    pub(crate) protected_mode: bool,
    /// Empty for none.
    pub(crate) acl_file: Vec<u8>,
    /// The `user` directives.
    pub(crate) users: Vec<UserLine>,
    pub(crate) tcp_backlog: u32,
    pub(crate) max_clients: usize,
    pub(crate) max_query_buffer: usize,
    pub(crate) io_threads: usize,
    pub(crate) busy_poll_micros: u64,
    pub(crate) log_level: LevelFilter,
    pub(crate) log_file: Option<PathBuf>,
    pub(crate) daemonize: bool,
    pub(crate) pid_file: Option<PathBuf>,
    pub(crate) supervisor: Supervisor,
    pub(crate) metrics_port: u16,
    pub(crate) databases: usize,
    pub(crate) disable_huge_pages: bool,
    pub(crate) compaction: CompactionSettings,
    pub(crate) link: LinkSettings,
    pub(crate) cluster: NodeSettings,
    pub(crate) group: GroupSettings,
    pub(crate) append_only: bool,
    pub(crate) accept_torn_tail: bool,
    pub(crate) on_terminate: OnSignal,
    pub(crate) on_interrupt: OnSignal,
    pub(crate) key_save_delay_micros: u64,
    pub(crate) key_load_delay_micros: u64,
    pub(crate) layout: Layout,
    pub(crate) preload: Option<Preload>,
    pub(crate) persist: amber_persist::Settings,
    pub(crate) engine: amber_commands::Settings,
    /// The values of directives that have no effect here.
    inert: BTreeMap<&'static str, Vec<u8>>,
    /// Whether a line loads the search module, or gives it a setting.
    asks_for_search: bool,
}

/// Of a cluster's node.
#[derive(Debug, Clone, Default)]
pub(crate) struct NodeSettings {
    /// Without the ports, which follow from other directives.
    pub(crate) protocol: amber_cluster::Settings,
    pub(crate) file: String,
    pub(crate) bus_port: u16,
    pub(crate) announced_port: u16,
    pub(crate) announced_tls_port: u16,
    pub(crate) announced_bus_port: u16,
}

/// How primaries and replicas connect. The engine has the other settings of replication.
#[derive(Debug, Clone, Default)]
pub(crate) struct LinkSettings {
    pub(crate) primary: Option<Address>,
    pub(crate) user: Vec<u8>,
    pub(crate) password: Vec<u8>,
    pub(crate) announced_host: Vec<u8>,
    pub(crate) announced_port: u16,
    pub(crate) is_diskless: bool,
    pub(crate) gathering_seconds: u64,
}

impl LinkSettings {
    /// The `AUTH` command, if there is a password.
    pub(crate) fn log_in_words(&self) -> Option<Vec<&[u8]>> {
        let words = [b"AUTH", &self.user[..], &self.password];
        (!self.password.is_empty())
            .then(|| words.into_iter().filter(|word| !word.is_empty()).collect())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Supervisor {
    /// systemd, if it waits to be notified.
    Auto,
    Systemd,
    Nobody,
}

impl Default for Config {
    fn default() -> Self {
        let rule = |(seconds, changes)| SaveRule { after: Duration::from_secs(seconds), changes };
        let save_rules = [(3600, 1), (300, 100), (60, 10_000)].map(rule).to_vec();
        Self {
            file: None,
            port: 6379,
            bind: BindAddress::everywhere(),
            unix_socket: None,
            unix_socket_mode: 0,
            unix_socket_group: String::new(),
            tls: TlsSettings::default(),
            idle_seconds: 0,
            keepalive_seconds: 300,
            protected_mode: true,
            acl_file: Vec::new(),
            users: Vec::new(),
            tcp_backlog: 511,
            max_clients: 10_000,
            max_query_buffer: 1 << 30,
            io_threads: 1,
            busy_poll_micros: 100,
            log_level: LevelFilter::INFO,
            log_file: None,
            daemonize: false,
            pid_file: None,
            supervisor: Supervisor::Auto,
            metrics_port: 0,
            databases: 16,
            disable_huge_pages: false,
            compaction: CompactionSettings::default(),
            cluster: NodeSettings { file: "nodes.conf".into(), ..Default::default() },
            link: LinkSettings { is_diskless: true, gathering_seconds: 1, ..Default::default() },
            group: GroupSettings::default(),
            append_only: true,
            accept_torn_tail: true,
            on_terminate: OnSignal::default(),
            on_interrupt: OnSignal::default(),
            key_save_delay_micros: 0,
            key_load_delay_micros: 0,
            layout: Layout::default(),
            preload: None,
            persist: amber_persist::Settings { save_rules, ..Default::default() },
            engine: amber_commands::Settings::default(),
            inert: BTreeMap::new(),
            asks_for_search: false,
        }
    }
}

impl Config {
    pub(crate) fn is_cluster(&self) -> bool {
        self.engine.store.indexes_slots
    }

    /// The port at which other servers reach this one.
    pub(crate) fn announced_port(&self) -> u16 {
        let tls_port = if self.engine.replication.uses_tls { self.tls.port } else { 0 };
        [self.link.announced_port, tls_port]
            .into_iter()
            .find(|port| *port != 0)
            .unwrap_or(self.port)
    }

    /// Where a directive's file is. Redis works inside `dir`, so a relative path starts there.
    pub(crate) fn locate(&self, path: &Option<PathBuf>) -> Option<PathBuf> {
        path.as_ref().map(|path| self.layout.folder.join(path))
    }

    /// Each directive's value, under each of its names.
    pub(crate) fn values(&self) -> Vec<(&'static str, Vec<u8>)> {
        let mut config = self.clone();
        let mut values = Vec::new();
        for directive in table::all() {
            let value = directive.field.get(&mut config);
            values.extend(directive.names().map(|name| (name, value.clone())));
        }
        values
    }

    /// The text that a backup keeps. It leaves out what is as by default.
    pub(crate) fn portable_settings(&self) -> String {
        let mut config = self.clone();
        let mut default = Self::default();
        let mut statements = Vec::new();
        for directive in table::all() {
            let value = directive.field.get(&mut config);
            if value != directive.field.get(&mut default) {
                statements.extend(rewrite::statements(directive, &value, false));
            }
        }
        for [old, new] in self.engine.renames.since(&default.engine.renames) {
            statements.push(vec!["rename-command".into(), old.into(), new.into()]);
        }
        amber_config::portable::settings_of(&statements)
    }

    /// The configuration after a `CONFIG SET` of these names and values.
    pub(crate) fn with(&self, pairs: &[[&[u8]; 2]], protected_too: bool) -> Result<Self, Error> {
        let (mut changed, mut seen) = (self.clone(), Vec::new());
        for [name, value] in pairs {
            let name = name.to_str_lossy();
            let directive = table::find(&name).ok_or_else(|| {
                Error::new(format!(
                    "ERR Unknown option or number of arguments for CONFIG SET - '{name}'"
                ))
            })?;
            match directive.change {
                Change::AtStart if directive.field.get(&mut changed) == **value => Ok(()),
                Change::AtStart => Err("can't set immutable config".into()),
                Change::Protected if !protected_too => Err("can't set protected config".into()),
                _ if seen.contains(&directive.name) => Err("duplicate parameter".into()),
                _ => directive.field.set(&mut changed, value),
            }
            .map_err(|cause| set_failed(&name, &cause))?;
            seen.push(directive.name);
        }
        if let Some((directive, reason)) = changed.group_conflicts().next() {
            return Err(set_failed(directive, reason));
        }
        Ok(changed)
    }

    /// Says once of each directive that is given and has no effect, that it has none.
    pub(crate) fn report_inert(&self, before: Option<&Self>) {
        self.inert_notices(before).for_each(|notice| tracing::warn!("{notice}"));
    }

    pub(crate) fn inert_notices(&self, before: Option<&Self>) -> impl Iterator<Item = String> {
        let of_search = self.asks_for_search && before.is_none();
        let of_search = of_search.then(|| modules::SEARCH_IS_MISSING.into());
        self.inert_notice(before).into_iter().chain(of_search)
    }

    /// One line, as a stock file has dozens of them.
    fn inert_notice(&self, before: Option<&Self>) -> Option<String> {
        let is_new = |name: &&str| before.is_none_or(|before| !before.inert.contains_key(name));
        let names: Vec<_> = self.inert.keys().copied().filter(is_new).collect();
        (!names.is_empty()).then(|| {
            format!(
                "Accepted, with no effect here (see docs/configuration.md): {}",
                names.join(", ")
            )
        })
    }
}

pub(crate) fn set_failed(name: &str, cause: &str) -> Error {
    Error::new(format!("ERR CONFIG SET failed (possibly related to argument '{name}') - {cause}"))
}
