//! Reads the command line, the config file that it names, and the files that those include.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use amber_commands::UserLine;
use amber_config::{
    FindIncluded, Reader, Statement, as_path, comment_hint, find_on_disk, read_all, read_file,
    split_lines, wrong_count,
};
use amber_rdb::support::Module;

use super::directive::{Directive, Words};
use super::{Config, modules, options, table, unknown};

const COMMAND_LINE: &str = "the command line";

#[derive(Debug, thiserror::Error)]
pub(crate) enum LoadError {
    #[error("cannot read the config file {}: {source}", path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("cannot read the config from standard input: {0}")]
    UnreadableInput(io::Error),
    #[error("cannot use the current folder for data: {0}; name another with --dir")]
    NoFolder(io::Error),
    #[error("{}\nThe server was not started. `amberkv --help` lists the directives.", .0.join("\n"))]
    BadLines(Vec<String>),
}

#[derive(Default)]
pub(super) struct Loader {
    pub(super) config: Config,
    pub(super) problems: Vec<String>,
    /// The directives that included files set, and the users that they define.
    pub(super) included_directives: HashSet<&'static str>,
    pub(super) included_users: Vec<UserLine>,
    /// Whether the data folder is the same wherever the server is started.
    pub(super) has_absolute_folder: bool,
    /// The directives that have had a line of their own.
    given: HashSet<&'static str>,
    /// What earlier lines gave the directives whose lines add up.
    accumulated: HashMap<&'static str, Vec<u8>>,
}

impl Config {
    /// `[FILE] [--directive value ...] [-]`. Every bad line is reported, not only the first.
    pub(crate) fn from_args(args: Vec<OsString>) -> Result<Self, LoadError> {
        Self::load(args, find_on_disk)
    }

    pub(crate) fn load(mut args: Vec<OsString>, find: FindIncluded) -> Result<Self, LoadError> {
        let mut reader = Reader::new(find);
        let mut file = None;
        let ends_with_dash = args.pop_if(|arg| *arg == "-").is_some();
        let mut args = args.into_iter().peekable();
        if let Some(path) = args.next_if(|arg| arg != "-" && !arg.as_bytes().starts_with(b"--")) {
            let path = Path::new(&path);
            let unreadable = |source| LoadError::Unreadable { path: path.into(), source };
            reader.read_text(path, &read_file(path).map_err(unreadable)?);
            file = Some(std::path::absolute(path).map_err(unreadable)?);
        }
        if args.next_if(|arg| arg == "-").is_some() || ends_with_dash {
            let content = read_all(io::stdin()).map_err(LoadError::UnreadableInput)?;
            reader.read_text("standard input".as_ref(), &content);
        }
        let args: Vec<_> = args.map(OsString::into_vec).collect();
        options::lines(&args).for_each(|words| reader.read_line(COMMAND_LINE, words));
        let Loader { mut config, mut problems, .. } = Loader::of(reader);
        config.file = file;
        config.settle_group();
        let conflicts = config.group_conflicts();
        problems.extend(
            conflicts.map(|(name, reason)| format!("{name} does not go with group-name: {reason}")),
        );
        problems.extend(UserLine::problems(&config.users, &config.engine));
        if !problems.is_empty() {
            return Err(LoadError::BadLines(problems));
        }
        config.layout.folder = config.layout.folder.canonicalize().map_err(LoadError::NoFolder)?;
        Ok(config)
    }
}

impl Loader {
    pub(super) fn of(reader: Reader) -> Self {
        let mut loader = Self::default();
        for found in reader.finish() {
            let outcome = found.and_then(|statement| loader.apply(&statement));
            loader.problems.extend(outcome.err());
        }
        loader
    }

    /// A problem never repeats a value that may be a password.
    fn apply(&mut self, statement: &Statement) -> Result<(), String> {
        let Statement { place, words, is_included } = statement;
        let values = statement.values();
        let outcome = match (statement.name().as_str(), values) {
            ("user", _) => {
                let user = UserLine { place: place.clone(), words: words.clone() };
                self.included_users.extend(is_included.then(|| user.clone()));
                self.config.users.push(user);
                Ok(())
            }
            ("rename-command", [old, new]) => {
                let renamed = self.config.engine.renames.add(old, new);
                renamed.map_err(|cause| format!("rename-command: {cause}"))
            }
            ("rename-command", _) => Err(wrong_count("rename-command", "two names", values)),
            ("loadmodule", [path, arguments @ ..]) => {
                self.load_module(path, arguments).map_err(|cause| format!("loadmodule: {cause}"))
            }
            ("loadmodule", _) => Err(wrong_count("loadmodule", "a path", values)),
            (name, [_, ..]) if modules::is_search_directive(name) => {
                self.config.asks_for_search = true;
                Ok(())
            }
            ("sentinel", _) => Err("sentinel: this server is no Sentinel; run Redis's".into()),
            (other, _) => match table::find(other) {
                Some(directive) => self.set(directive, statement),
                None => {
                    Err(unknown::explain(&words[0], values.is_empty() && place != COMMAND_LINE))
                }
            },
        };
        outcome.map_err(|problem| format!("{place}: {problem}"))
    }

    /// A directive's own line counts for more than an argument, wherever it is. So what
    /// `CONFIG REWRITE` writes always holds.
    fn load_module(&mut self, path: &[u8], arguments: &[Vec<u8>]) -> Result<(), String> {
        let module = modules::module_at(path)?;
        self.config.asks_for_search |= module == Module::Search;
        for (directive, value) in modules::settings_of(module, arguments)? {
            if !self.given.contains(directive.name) {
                let outcome = directive.field.set(&mut self.config, value);
                outcome.map_err(|cause| format!("{}: {cause}", directive.name))?;
            }
        }
        Ok(())
    }

    fn set(&mut self, directive: &Directive, statement: &Statement) -> Result<(), String> {
        let values = statement.values();
        let mut value = values.join(&b' ');
        match directive.words {
            Words::One if values.len() != 1 => {
                return Err(wrong_count(directive.name, "one value", values));
            }
            Words::Accumulated => {
                let earlier = self.accumulated.get(directive.name).filter(|_| !value.is_empty());
                if let Some(earlier) = earlier {
                    value = [earlier.as_slice(), &value].join(&b' ');
                }
            }
            // Redis enters the folder at once, so a later relative path starts there.
            _ if directive.name == "dir" => {
                self.has_absolute_folder |= as_path(&value).is_absolute();
                value = self.config.layout.folder.join(as_path(&value)).into_os_string().into_vec();
            }
            _ => {}
        }
        let outcome = directive.field.set(&mut self.config, &value);
        outcome.map_err(|cause| format!("{}: {cause}{}", directive.name, comment_hint(values)))?;
        if directive.words == Words::Accumulated {
            self.accumulated.insert(directive.name, value);
        }
        self.given.insert(directive.name);
        if statement.is_included {
            self.included_directives.insert(directive.name);
        }
        Ok(())
    }
}

pub(crate) fn holds_secrets(content: &[u8]) -> bool {
    split_lines(content).any(|line| line.words().is_ok_and(|words| options::has_secret(&words)))
}
