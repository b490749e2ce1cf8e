//! Brings a destination up to date, one generation after another.

use amber_aof::{Report, Role, Source, Verdict, archive};
use amber_backup::log::{Addition, File, Generation, Stale, StaleCause, TimeRange};
use amber_backup::{
    BackupKind, Catalog, Crc, Destination, Error, Evidence, Lineage, Listed, Packing,
    is_clock_doubted, new_history,
};
use amber_cli::{ConfigFeed, Failure, StoreArgs, warn};
use amber_text::Time;

use super::Stored;
use super::judge::Judge;
use super::local::{self, Local, file_name};
use crate::input::secure;
use crate::{Input, shown};

/// What one run is told.
#[derive(Clone, Copy)]
pub(super) struct Orders<'a> {
    pub(super) store: &'a StoreArgs,
    pub(super) packing: &'a Packing,
    pub(super) config: Option<&'a ConfigFeed>,
    pub(super) accepts_new_history: bool,
    pub(super) resends: bool,
}

/// How a generation stands to the newest stored one.
enum Succession {
    Seamless,
    AfterGap,
    OtherHistory,
}

pub(super) struct Shipper<'a> {
    catalog: Catalog<'a>,
    orders: Orders<'a>,
    /// The newest stored generation whose description is intact.
    newest: Option<Generation>,
    /// It has read that generation.
    judge: Judge,
    /// The name of the one after it, which is stored anew if the server still has it.
    undescribed: Option<String>,
    /// The next generation gets the number after this.
    number: u64,
    new_bytes: u64,
    sent_bytes: u64,
    gaps: u64,
}

impl<'a> Shipper<'a> {
    pub(super) fn new(destination: &'a Destination, orders: Orders<'a>) -> Result<Self, Failure> {
        let catalog = Catalog::read(destination, BackupKind::Log)?;
        let (mut newest, mut undescribed, mut number) = (None, None, 0);
        for listed in catalog.backups.iter().rev() {
            match Generation::read(&catalog, listed) {
                Ok(found) => {
                    newest = found;
                    number = number.max(listed.number);
                    break;
                }
                Err(error) if !error.is_damage() => return Err(error.into()),
                Err(damage) if !orders.resends => {
                    return Err(Failure::No(format!("{damage}. Store the log anew with --full")));
                }
                Err(_) if undescribed.is_none() => {
                    undescribed = Some(listed.name.clone());
                    number = listed.number.saturating_sub(1);
                }
                Err(_) => {}
            }
        }
        Ok(Self {
            catalog,
            orders,
            newest,
            judge: Judge::default(),
            undescribed,
            number,
            new_bytes: 0,
            sent_bytes: 0,
            gaps: 0,
        })
    }

    /// The generations of `input` from the newest stored one on. It was opened after `began`.
    pub(super) fn ship_all(&mut self, input: &Input, began: Time) -> Result<(), Failure> {
        let archived = input.archived()?.iter().map(|source| Local { input, source });
        for local in self.unstored(archived.collect())? {
            match self.ship(local, None) {
                Ok(()) => {}
                // The server removes old generations at any time.
                Err(_) if !local.source.path().exists() => {}
                // The live log does not depend on it.
                Err(Failure::No(damage)) => warn(format_args!("aof-tools: {damage}")),
                Err(failure) => return Err(failure),
            }
        }
        self.ship(Local { input, source: input.source() }, Some(input.committed_until(began)))
    }

    /// Leaves out those that were stored before the newest, whether or not they were pruned since.
    fn unstored<'b>(&self, mut archived: Vec<Local<'b>>) -> Result<Vec<Local<'b>>, Failure> {
        let Some(&Local { input, .. }) = archived.first() else { return Ok(archived) };
        let live = Local { input, source: input.source() };
        let name = self.undescribed.clone().or(self.newest.as_ref().map(Generation::name));
        let is_newest = |local: &Local<'_>| {
            name.as_ref()
                .is_some_and(|name| local.id().is_ok_and(|id| name.ends_with(&id.to_string())))
        };
        if is_newest(&live) {
            archived.clear();
        } else if let Some(index) = archived.iter().rposition(is_newest) {
            archived.drain(..index);
        } else if let Some(newest) = &self.newest {
            if live.source_id()? == newest.source_id {
                archived.retain(|local| local.base_seq() > newest.base_seq());
            } else if !self.orders.accepts_new_history || has_identity_of(live, newest)? {
                // After a failover, they are of times that are stored already.
                archived.clear();
            }
        }
        Ok(archived)
    }

    /// `began` is given for the live generation.
    fn ship(&mut self, local: Local<'_>, began: Option<Time>) -> Result<(), Failure> {
        let id = local.id()?;
        let stored = match &self.newest {
            Some(newest) if newest.id == id && local.begins_with(newest)? => Some(newest.clone()),
            _ => None,
        };
        let sends_all = match &stored {
            Some(stored) if stored.lineage.recipients != self.orders.packing.recipients() => true,
            Some(stored) => self.orders.resends || !self.is_all_there(stored)?,
            None => true,
        };
        let mut judge = Judge::new(sends_all);
        let report = local.scan(&mut judge)?;
        if let Verdict::Damaged(damage) = &report.verdict {
            let log = shown(local.source.path());
            return Err(Failure::No(format!(
                "{damage}. It was not stored: see `aof-tools check {log}`"
            )));
        }
        let stale = match report.files.last().filter(|_| began.is_some()) {
            Some(last) => local.staleness(last, stored.as_ref())?,
            None => None,
        };
        let mut generation = match stored {
            Some(stored) => advanced(stored, &report, began),
            None => self.begin(local, id, &report, began)?,
        };
        let is_unseen =
            |stale: Option<Stale>| stale.is_some_and(|one| one.cause == StaleCause::NoServerSeen);
        if report.redis_wrote_last() && is_unseen(stale) && !is_unseen(generation.stale) {
            warn(format_args!(
                "aof-tools: note: no server is seen to use {}, so the age of its backup goes by \
                 the last write. Redis is seen only from its own user or root, in its own container",
                shown(local.source.path())
            ));
        }
        generation.stale = stale;
        generation.base_keys = judge.base_keys().or(generation.base_keys);
        generation.config.take_if(|_| sends_all);
        self.describe_source(&mut generation.lineage, &report);

        for (file, found) in files_of(&report).zip(&report.files) {
            let known = generation.files.iter().position(|stored| stored.name == file.name);
            let index = known.unwrap_or(generation.files.len());
            match known {
                // In the same folder: a second copy of a generation would break the history.
                Some(_) if sends_all => generation.files[index] = file,
                Some(_) => generation.files[index].times = file.times,
                None => generation.files.push(file),
            }
            let source = local.open(&file_name(&found.path))?;
            self.extend(&mut generation, index, &*source, found.end, false)?;
        }
        self.judge = judge;
        self.commit(generation)
    }

    fn describe_source(&self, lineage: &mut Lineage, report: &Report) {
        let Orders { store, packing, .. } = self.orders;
        store.complete(lineage, packing);
        lineage.evidence = evidence_of(report);
        // An idle log's last stamp may lie far back, but never ahead.
        let (now, last) = (Time::now(), report.last_time_ms().map(|ms| Time(ms as i64)));
        lineage.is_clock_doubted =
            last.is_some_and(|last| last > now && is_clock_doubted(now, last));
    }

    /// A rule of the bucket's, or a person, may have removed some pieces.
    fn is_all_there(&self, stored: &Generation) -> Result<bool, Failure> {
        let pieces = stored.pieces(self.catalog.destination())?;
        let Some(missing) = stored.files.iter().find_map(|file| pieces.require(file).err()) else {
            return Ok(true);
        };
        if self.was_overtaken() {
            // It is being pruned, and the run begins anew.
            return Err(Failure::Unable(missing.to_string()));
        }
        warn(format_args!("aof-tools: {missing}. Sending it anew"));
        Ok(false)
    }

    /// The description of a generation of which nothing is stored yet.
    fn begin(
        &mut self,
        local: Local<'_>,
        id: Crc,
        report: &Report,
        began: Option<Time>,
    ) -> Result<Generation, Failure> {
        let from = files_of(report).find_map(|file| Some(file.times.first()?.first));
        let last_run = self.newest.as_ref().map(|newest| newest.until);
        let until = began.or(last_stamp(report)).or(last_run).unwrap_or(Time(0));
        let folder = local.input.source().data_folder();
        let mut generation = Generation {
            number: self.number + 1,
            id,
            continues: None,
            source: shown(&std::path::absolute(folder)?),
            source_id: local.source_id()?,
            from,
            until: last_run.unwrap_or(until),
            manifest: matches!(local.source, Source::Manifest(_))
                .then(|| file_name(local.source.path())),
            files: files_of(report).collect(),
            stale: None,
            base_keys: None,
            peak_keys: None,
            runs: None,
            config: None,
            lineage: Lineage {
                history: Some(new_history(self.number, &local.source_id()?, &evidence_of(report))),
                evidence: evidence_of(report),
                ..Lineage::default()
            },
        };
        generation.reach(until);
        let Some(newest) = &self.newest else { return Ok(generation) };
        let succession = self.succession(local, newest, &generation)?;
        match succession {
            Succession::OtherHistory if self.orders.accepts_new_history => {}
            Succession::OtherHistory if is_blank_start(newest) => {}
            Succession::OtherHistory => {
                return Err(Error::OtherSource {
                    address: newest.source.clone(),
                    time: newest.until,
                }
                .into());
            }
            Succession::Seamless => generation.continues = Some(newest.id),
            // Redis keeps no history, so with it each rewrite leaves one.
            Succession::AfterGap if report.files.iter().any(|file| file.written_by_redis()) => {}
            // Nor does a log link to one that Redis or a restore has made.
            Succession::AfterGap if newest.files.iter().all(|file| file.id.is_none()) => {}
            Succession::AfterGap => warn(format_args!(
                "aof-tools: the history in {} has a gap after {}, as the server no longer has the \
                 log of that time. The backup goes on from a new base",
                self.catalog.destination(),
                newest.until
            )),
        }
        self.gaps += u64::from(matches!(succession, Succession::AfterGap));
        if !matches!(succession, Succession::OtherHistory) {
            generation.lineage.history = Some(newest.history());
            generation.lineage.follows = newest.number;
        }
        // Live pieces count only in the newest generation.
        newest.commit(&mut self.catalog)?;
        Ok(generation)
    }

    fn succession(
        &self,
        local: Local<'_>,
        newest: &Generation,
        next: &Generation,
    ) -> Result<Succession, Failure> {
        let stated = archive::predecessor(local.input.disk(), local.source)?;
        let link = stated.and_then(|stated| {
            let id = Some(stated.id?.to_string());
            Some(newest.files.iter().find(|file| file.id == id)?.size == stated.len)
        });
        let identity = next.lineage.evidence.has_identity_of(&newest.lineage.evidence);
        // A copy of the folder has the same identity, though it may be of an earlier time.
        let is_stored = |listed: &Listed| {
            listed.number <= newest.number && listed.name.ends_with(&next.id.to_string())
        };
        let has_moved =
            newest.source_id != next.source_id && !self.catalog.backups.iter().any(is_stored);
        Ok(match (link, identity) {
            (_, Some(false)) => Succession::OtherHistory,
            (Some(true), _) => Succession::Seamless,
            (Some(false), _) => Succession::AfterGap,
            (None, Some(true)) if has_moved => Succession::AfterGap,
            (None, _) if newest.precedes(next) => Succession::AfterGap,
            (None, _) => Succession::OtherHistory,
        })
    }

    /// Sends what `file` has up to `end` beyond what is stored of it. With `is_live`, that is the end
    /// of the whole log, and it counts without a description.
    pub(super) fn extend(
        &mut self,
        generation: &mut Generation,
        index: usize,
        file: &dyn amber_disk::File,
        end: u64,
        is_live: bool,
    ) -> Result<(), Failure> {
        let start = generation.files[index].size;
        if end <= start {
            return Ok(());
        }
        secure(file)?;
        let (size, crc) = local::checksum(file, start, end)?;
        if size != end - start {
            return Err(Failure::Unable(format!("{} was cut meanwhile", shown(file.path()))));
        }
        let addition = Addition { source: local::buffered(file, start), size, crc, is_live };
        self.sent_bytes +=
            generation.extend(self.catalog.destination(), index, self.orders.packing, addition)?;
        self.new_bytes += size;
        Ok(())
    }

    pub(super) fn commit(&mut self, mut generation: Generation) -> Result<(), Failure> {
        generation.peak_keys = Some(self.judge.peak_keys());
        if let Some(config) = self.orders.config {
            generation.attach_config(
                self.catalog.destination(),
                self.orders.packing,
                &config.latest(),
            )?;
        }
        generation.commit(&mut self.catalog)?;
        self.note(generation);
        Ok(())
    }

    /// Whether the settings or users are not those of the live generation.
    pub(super) fn has_new_config(&self) -> bool {
        self.orders.config.is_some_and(|config| !self.live().has_config(&config.latest()))
    }

    /// Takes it for the newest that is stored.
    pub(super) fn note(&mut self, generation: Generation) {
        self.number = generation.number;
        self.newest = Some(generation);
    }

    /// To be shown what is added to the live generation.
    pub(super) fn judge(&mut self) -> &mut Judge {
        &mut self.judge
    }

    /// The live generation, once it is stored.
    pub(super) fn live(&self) -> &Generation {
        self.newest.as_ref().expect("the live generation was shipped")
    }

    /// Whether another run has stored a later generation than this one has come to.
    pub(super) fn was_overtaken(&self) -> bool {
        let catalog = Catalog::read(self.catalog.destination(), BackupKind::Log);
        catalog
            .is_ok_and(|catalog| catalog.backups.iter().any(|listed| listed.number > self.number))
    }

    pub(super) fn summary(&self) -> Stored {
        let Self { new_bytes, sent_bytes, gaps, .. } = *self;
        Stored {
            name: self.live().name(),
            as_of: self.live().current_at(),
            new_bytes,
            sent_bytes,
            gaps,
        }
    }
}

/// What was stored holds for longer only if nothing came after it, and its clock was right.
fn advanced(mut stored: Generation, report: &Report, began: Option<Time>) -> Generation {
    let until = began.or(last_stamp(report)).unwrap_or(stored.until);
    let has_grown = report.files.iter().map(|file| file.end).sum::<u64>() > stored.size();
    if has_grown || until > stored.until || stored.until > Time::now() {
        stored.reach(until);
    }
    stored
}

/// Whether it is the first, and of a server that was still waiting for a leader's or primary's data.
fn is_blank_start(stored: &Generation) -> bool {
    let is_behind = stored.stale.is_some_and(|stale| stale.cause == StaleCause::ReplicaBehind);
    is_behind && stored.number == 1 && stored.base_keys == Some(0) && stored.peak_keys == Some(0)
}

fn last_stamp(report: &Report) -> Option<Time> {
    files_of(report).filter_map(|file| Some(file.times.last()?.last)).last()
}

fn evidence_of(report: &Report) -> Evidence {
    let identities = report.identity().iter().map(ToString::to_string).collect();
    Evidence { identities, ..Evidence::default() }
}

fn has_identity_of(local: Local<'_>, stored: &Generation) -> Result<bool, Failure> {
    let evidence = evidence_of(&local.scan(&mut Judge::default())?);
    Ok(evidence.has_identity_of(&stored.lineage.evidence) == Some(true))
}

/// The files that were scanned, with nothing of them stored.
fn files_of(report: &Report) -> impl Iterator<Item = File> {
    let numbers = report.manifest.iter().flat_map(|listed| listed.files()).map(|entry| entry.seq);
    let files = report.files.iter().zip(report.stamp_ranges());
    files.zip(numbers.chain([1])).map(|((file, stamps), seq)| File {
        name: file_name(&file.path),
        is_base: file.role == Role::Base,
        seq,
        id: file.id.map(|id| id.to_string()),
        size: 0,
        crc64: Crc::default(),
        times: TimeRange::of(stamps),
    })
}
