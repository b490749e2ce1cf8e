//! What is done with the config file besides starting: `--check-config` and `CONFIG REWRITE`.

use std::io::ErrorKind;
use std::path::Path;
use std::process::ExitCode;

use amber_commands::{EngineData, Error, UserLine};
use amber_config::read_file;

use crate::config::{Config, holds_secrets};
use crate::listen::{self, ListenError};
use crate::replace::{refuse_special_file, replace_file, replace_public_file};
use crate::{cluster, users};

/// Reads the files that `config` names, but none of the data. It opens no socket and writes nothing.
pub(crate) fn check(config: &Config) -> ExitCode {
    let mut problems = match users::lines_at_start(config) {
        Ok(lines) => UserLine::problems(&lines, &config.engine),
        Err(error) => vec![error.to_string()],
    };
    problems.extend(listen::tls::acceptor(config).err().map(|error| error.to_string()));
    let dials_with_tls = config.engine.replication.uses_tls || config.cluster.protocol.uses_tls;
    problems.extend(
        listen::tls::connector(config, dials_with_tls).err().map(|error| error.to_string()),
    );
    problems.extend(config.is_cluster().then(|| cluster::load(config).err()).flatten());
    problems.extend(listen::describe(config).is_empty().then(|| ListenError::Nowhere.to_string()));
    if let Some(log) = config.locate(&config.log_file)
        && !log.parent().is_some_and(Path::is_dir)
    {
        problems.push(format!("logfile: the folder of {} is missing; create it.", log.display()));
    }
    if !problems.is_empty() {
        eprintln!("{}", problems.join("\n"));
        return ExitCode::FAILURE;
    }
    for notice in config.inert_notices(None) {
        println!("{notice}");
    }
    let log = if config.append_only { "on" } else { "off (appendonly no)" };
    let folder = config.layout.folder.display();
    println!("The configuration is valid. The data is in {folder}, and the log is {log}.");
    ExitCode::SUCCESS
}

pub(crate) fn rewrite(config: &Config, data: &EngineData<'_>) -> Result<(), Error> {
    let no_file = Error::fixed("ERR The server is running without a config file");
    let path = config.file.as_ref().ok_or(no_file)?;
    let users = config.acl_file.is_empty().then(|| data.describe_users()).transpose()?;
    let users = users.map(|lines| UserLine::of_file("", &lines));
    update(path, config, users.as_deref()).map_err(|cause| {
        tracing::warn!("CONFIG REWRITE of {} failed: {cause}", path.display());
        Error::new(format!("ERR Rewriting config file: {cause}"))
    })?;
    tracing::info!("CONFIG REWRITE executed with success.");
    Ok(())
}

fn update(
    path: &Path,
    config: &Config,
    users: Option<&[UserLine]>,
) -> Result<(), Box<dyn std::error::Error>> {
    refuse_special_file(path)?;
    let content = match read_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        other => other?,
    };
    let content = config.rewritten(path, &content, users)?;
    let replace = if holds_secrets(&content) { replace_file } else { replace_public_file };
    replace(path, &content)
}
