//! Walks a dump, and says what each key would add to a server's `used_memory`.

use amber_cli::{Failure, Progress};
use amber_convert::{Dump, Filter, Origin, Target};
use amber_rdb::{Error, Key, Reader, Record, ValueReader};

use super::layout::Layout;
use super::{Footprint, Server, value};

/// The size of a database whose dump does not give it.
const USUAL_KEYS: u64 = 100_000;

/// The option of a command that estimates memory.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct ServerChoice {
    /// Estimate memory for this server, not for the one that wrote the dump
    #[arg(long = "as", value_name = "TARGET")]
    target: Option<Target>,
}

impl ServerChoice {
    pub(crate) fn estimator(&self, dump: &Dump) -> Result<Estimator, Failure> {
        let writer = || {
            let format = Reader::new(dump.bytes())?.version();
            Ok(Server::that_wrote(&Origin::of(dump)?, format))
        };
        let server = self.target.map_or_else(writer, |target| Ok(target.into()));
        Ok(Estimator::new(server.map_err(|error| dump.failure(&error))?))
    }
}

pub(crate) struct Estimator {
    pub(crate) server: Server,
    layout: Box<dyn Layout>,
    /// Each key's part of the tables of the current database.
    key_share: u64,
    expiry_share: u64,
}

impl Estimator {
    fn new(server: Server) -> Self {
        let mut estimator = Self { server, layout: server.layout(), key_share: 0, expiry_share: 0 };
        estimator.size_database(USUAL_KEYS, USUAL_KEYS);
        estimator
    }

    /// Shows `visit` each key that `filter` selects and a server would load.
    pub(crate) fn survey(
        &mut self,
        dump: &Dump,
        filter: &Filter,
        mut visit: impl FnMut(&Key<'_>, Footprint) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let damaged = |error| dump.failure(&error);
        let progress = Progress::new(dump.size());
        let mut reader = Reader::new(dump.bytes()).map_err(damaged)?;
        while let Some(record) = reader.next_record().map_err(damaged)? {
            match record {
                Record::SizeHint { keys, expiring } => self.size_database(keys, expiring),
                Record::Key(key, value) => {
                    progress.reach(key.offset);
                    if !filter.selects(&key, value).map_err(damaged)? {
                        continue;
                    }
                    let footprint = self.measure(&key, value).map_err(damaged)?;
                    if footprint.elements > 0 || !key.kind.is_collection() {
                        visit(&key, footprint)?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub(crate) fn measure(
        &self,
        key: &Key<'_>,
        value: &mut ValueReader<&[u8]>,
    ) -> Result<Footprint, Error> {
        let mut footprint = value::measure(&*self.layout, &key.header, value)?;
        footprint.bytes += self.key_share + key.header.expires_at.map_or(0, |_| self.expiry_share);
        Ok(footprint)
    }

    fn size_database(&mut self, keys: u64, expiring: u64) {
        let [keys, expiring] = [keys, expiring].map(|count| count.clamp(1, 1 << 40));
        self.key_share = (self.layout.key_table(keys) + keys / 2) / keys;
        self.expiry_share = (self.layout.expiry_table(expiring) + expiring / 2) / expiring;
    }
}
