//! Keeps the [signs](amber_aof::signs) in the data folder true.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{io, thread};

use amber_aof::signs::{Sign, encode_behind};
use amber_commands::EngineData;
use amber_config::portable;
use amber_disk::RealDisk;
use amber_persist::Layout;

/// A time that is derived from two clocks wavers by less than this.
const MIN_CHANGE_MS: u64 = 100;
/// This often, a sign is put back if somebody has removed it or it could not be written.
const CHECK_PERIOD: Duration = Duration::from_secs(1);

/// A sign with its content, or with `None` if it is to be down.
type Wanted = (Sign, Option<Vec<u8>>);

pub(super) struct Signs {
    folder: PathBuf,
    /// Where the log would be, as a folder or as a lone file.
    logs: [PathBuf; 2],
    /// The way to the thread that writes the signs which no reply waits for.
    writer: Sender<Wanted>,
    shows_log_off: Option<bool>,
    shows_behind: Option<u64>,
    settings: String,
    is_config_outdated: bool,
}

impl Signs {
    /// A replica does not know how old its data is, and loading it may take long.
    pub(super) fn show_loading_replica(folder: &Path) {
        // The folder of another server is left alone, and start-up will refuse it.
        if RealDisk.is_locked(folder).is_ok_and(|is_locked| !is_locked) {
            show(folder, &(Sign::Behind, Some(encode_behind(0))));
        }
    }

    /// To be called once the folder is loaded, which leaves a replica behind since 0.
    pub(super) fn start(layout: &Layout, is_replica: bool) -> io::Result<Self> {
        let Layout { folder, log_folder, log_name, .. } = layout;
        let shows_behind = is_replica.then_some(0);
        let first = (Sign::Behind, shows_behind.map(encode_behind));
        show(folder, &first);
        let (writer, requests) = mpsc::channel();
        let own_folder = folder.clone();
        let write = move || keep_showing(&own_folder, first, &requests);
        thread::Builder::new().name("signs".into()).spawn(write)?;
        let logs = [folder.join(log_folder), folder.join(log_name)];
        Ok(Self {
            folder: folder.clone(),
            logs,
            writer,
            shows_log_off: None,
            shows_behind,
            settings: String::new(),
            is_config_outdated: false,
        })
    }

    /// To be called before any write is taken that the log will lack, so it does not use the thread.
    pub(super) fn show_log_off(&mut self, is_off: bool) {
        if self.shows_log_off == Some(is_off) || is_off && !self.logs.iter().any(|log| log.exists())
        {
            return;
        }
        self.shows_log_off = Some(is_off);
        show(&self.folder, &(Sign::LogOff, is_off.then(Vec::new)));
    }

    pub(super) fn show_behind(&mut self, since_ms: Option<u64>) {
        let is_same = match (self.shows_behind, since_ms) {
            (Some(shown), Some(now)) => shown.abs_diff(now) < MIN_CHANGE_MS,
            (shown, now) => shown == now,
        };
        if !is_same {
            self.shows_behind = since_ms;
            self.send((Sign::Behind, since_ms.map(encode_behind)));
        }
    }

    pub(super) fn note_settings(&mut self, settings: String) {
        self.settings = settings;
        self.is_config_outdated = true;
    }

    pub(super) fn note_users_changed(&mut self) {
        self.is_config_outdated = true;
    }

    pub(super) fn show_config(&mut self, data: &EngineData<'_>) {
        if std::mem::take(&mut self.is_config_outdated) {
            let users = data.describe_users().inspect_err(|error| {
                tracing::warn!("Backups of the folder cannot save the users: {}", error.text());
            });
            let content = users.ok().map(|users| portable::encode(&self.settings, &users));
            self.send((Sign::Config, content));
        }
    }

    fn send(&self, wanted: Wanted) {
        self.writer.send(wanted).expect("the thread lives as long as its sender");
    }
}

fn keep_showing(folder: &Path, first: Wanted, requests: &Receiver<Wanted>) {
    let mut wanted = vec![first];
    loop {
        match requests.recv_timeout(CHECK_PERIOD) {
            Ok(request) => {
                let mut changed = Vec::new();
                for (sign, content) in std::iter::once(request).chain(requests.try_iter()) {
                    wanted.retain(|(other, _)| *other != sign);
                    wanted.push((sign, content));
                    changed.push(sign);
                }
                let news = wanted.iter().filter(|(sign, _)| changed.contains(sign));
                news.for_each(|wanted| show(folder, wanted));
            }
            Err(RecvTimeoutError::Timeout) => {
                for (sign, content) in wanted.iter().filter(|wanted| is_amiss(folder, wanted)) {
                    // A failure that lasts is not logged every second.
                    drop(sign.show(folder, content.as_deref()));
                }
            }
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

fn is_amiss(folder: &Path, (sign, content): &Wanted) -> bool {
    let size = sign.path(folder).metadata().ok().map(|file| file.len());
    size != content.as_ref().map(|content| content.len() as u64)
}

fn show(folder: &Path, (sign, content): &Wanted) {
    if let Err(error) = sign.show(folder, content.as_deref()) {
        tracing::warn!("Backups of the folder cannot be told of the server's state: {error}");
    }
}
