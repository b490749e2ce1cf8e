//! `DEBUG RELOAD` and `DEBUG LOADAOF`. If either fails, the data is as it was.

use std::sync::Arc;

use amber_commands::{Core, Error, Reload, Synced};
use amber_persist::{Dataset, Expired, Loader, Mode};

use super::OpenFolder;
use super::data::{Data, Staging, for_each_key};
use super::driver::Desk;

impl OpenFolder {
    pub(crate) fn reload_dump(&mut self, core: Core<'_>, how: Reload) -> Result<(), Error> {
        let (data, is_logging) = (&mut self.data(core), self.mode() != Mode::Off);
        refuse_to_split(data, is_logging)?;
        if how.save {
            self.save_now(data)
                .map_err(|cause| Error::new(format!("ERR the save failed: {cause}")))?;
        }
        let staging = self.stage_dump(data, how, is_logging).map_err(|cause| {
            tracing::warn!("{cause}");
            Error::fixed("ERR Error trying to load the RDB dump, check server logs.")
        })?;
        if how.save {
            self.serve(data, staging);
            return Ok(());
        }
        // Neither the log nor the history of replication leads to this data.
        let mut replacement = self.replacement(&data.core);
        replacement.staging = staging;
        replacement
            .write_base()
            .and_then(|()| self.replace(data, replacement))
            .map_err(|cause| Error::new(format!("ERR the rewrite failed: {cause}")))?;
        data.core.forget_history();
        Ok(())
    }

    pub(crate) fn reload_log(&mut self, core: Core<'_>) -> Result<(), Error> {
        let data = &mut self.data(core);
        refuse_to_split(data, self.mode() != Mode::Off)?;
        let staging = self.stage_log(data).map_err(|cause| {
            tracing::warn!("{cause}");
            Error::fixed("ERR Error trying to load the AOF files, check server logs.")
        })?;
        self.serve(data, staging);
        if !self.is_logging() {
            data.core.forget_history();
        }
        Ok(())
    }

    fn stage_dump(
        &self,
        data: &mut Data<'_>,
        how: Reload,
        is_logging: bool,
    ) -> Result<Staging, String> {
        let mut staging = staging_for(data);
        if !how.flush {
            let mut copy = Vec::new();
            data.write_snapshot(&mut copy, None).map_err(|error| error.to_string())?;
            staging.load_snapshot(&copy, Expired::Keep).map_err(|error| error.to_string())?;
        }
        staging.replaces_keys = how.merge;
        // A key that left without an effect would come back with the log.
        let expired = if is_logging { Expired::Keep } else { Expired::Drop };
        let load = |desk: &Desk| desk.keeper.load_dump(&mut staging, expired);
        let loaded = self.driver.when(|desk| !desk.is_doing_chore, load);
        loaded.map(|()| staging).map_err(|refusal| refusal.to_string())
    }

    fn stage_log(&self, data: &mut Data<'_>) -> Result<Staging, String> {
        if self.mode() == Mode::Starting {
            self.rewrite_now(data)?;
        }
        let end = self.driver.change(|desk| desk.keeper.flush(data));
        let mut staging = staging_for(data);
        let loaded = self.driver.when(
            |desk| {
                let is_behind = matches!(desk.synced(), Synced::UpTo(synced) if synced < end);
                desk.keeper.progress().stuck
                    || (!is_behind && !desk.is_doing_chore && desk.keeper.is_settled())
            },
            |desk| match desk.keeper.progress().stuck {
                true => Err("The log lacks the last writes, as it cannot be written".into()),
                false => desk.keeper.load_log(&mut staging).map_err(|refusal| refusal.to_string()),
            },
        );
        loaded.map(|()| staging)
    }

    pub(super) fn serve(&mut self, data: &mut Data<'_>, staging: Staging) {
        let (store, tally) = staging.into_parts();
        std::thread::sleep(for_each_key(&store, self.key_load_delay));
        data.core.replace_data(store);
        self.last_load = tally;
    }
}

fn staging_for(data: &Data<'_>) -> Staging {
    Staging::new(data.core.store.databases(), data.core.settings().clone(), Arc::default())
}

fn refuse_to_split(data: &Data<'_>, is_logging: bool) -> Result<(), Error> {
    if data.core.is_nested && is_logging {
        return Err(Error::fixed("ERR the data cannot be reloaded inside a logged transaction"));
    }
    Ok(())
}
