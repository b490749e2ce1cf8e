//! Exit codes, and what goes to which stream.

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use amber_drafts::interrupt;
use amber_text::TypedTime;
use regex::Regex;
use serde::Serialize;

/// How a command ended that did its job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    /// Exit 0.
    Yes,
    /// Exit 1: damaged, different, not found.
    No,
}

/// How a command ended early.
#[derive(Debug)]
pub enum Failure {
    /// Exit 1, with a message.
    No(String),
    /// Exit 2, with a message: usage, I/O, not representable.
    Unable(String),
    /// Exit 0, quietly: whoever read the output has had enough.
    PipeClosed,
}

impl Failure {
    pub fn unable(error: impl std::error::Error) -> Self {
        Self::Unable(error.to_string())
    }

    /// For an error in writing to stdout.
    pub fn output(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::PipeClosed,
            // An `Output` has named its file.
            _ if error.raw_os_error().is_none() => Self::Unable(error.to_string()),
            _ => Self::Unable(format!("cannot write the output: {error}")),
        }
    }

    pub fn into_message(self) -> String {
        match self {
            Self::No(message) | Self::Unable(message) => message,
            Self::PipeClosed => "the output was closed".into(),
        }
    }
}

/// There is no conversion from every error, so that one which can mean damage is never taken for
/// I/O trouble by default.
macro_rules! unable_from {
    ($($error:ty),* $(,)?) => {$(
        impl From<$error> for Failure {
            fn from(error: $error) -> Self {
                Self::unable(error)
            }
        }
    )*};
}

unable_from!(
    io::Error,
    serde_json::Error,
    amber_aof::FindError,
    amber_client::Error,
    amber_config::ReadError,
    amber_disk::DiskError,
    amber_rdb::Error,
    amber_rdb::WriteError,
);

impl From<amber_backup::Error> for Failure {
    fn from(error: amber_backup::Error) -> Self {
        use amber_backup::Error::{Damaged, NoBackups};
        match error {
            Damaged { .. } | NoBackups { .. } => Self::No(error.to_string()),
            _ => Self::unable(error),
        }
    }
}

impl From<amber_convert::Error> for Failure {
    fn from(error: amber_convert::Error) -> Self {
        use amber_convert::Error::{Damaged, NoKeyPasses, Output, Unable};
        match error {
            Damaged(_) | NoKeyPasses => Self::No(error.to_string()),
            Output(error) => Self::output(error),
            Unable(message) => Self::Unable(message),
        }
    }
}

/// Reads the command line, or exits with help or a usage error. It tells which instant it takes for
/// each `TIME` that could be read otherwise.
pub fn parse_arguments<A: clap::Parser>(words: impl IntoIterator<Item = OsString>) -> A {
    let mut command = A::command();
    let parsed = command.try_get_matches_from_mut(words).and_then(|matches| {
        explain_times(command.get_name(), &command, &matches);
        A::from_arg_matches(&matches).map_err(|error| error.format(&mut command))
    });
    parsed.unwrap_or_else(|error| exit_with_usage(&error))
}

fn explain_times(tool: &str, command: &clap::Command, matches: &clap::ArgMatches) {
    let takes_time =
        |option: &&clap::Arg| option.get_value_names().is_some_and(|names| names == ["TIME"]);
    for option in command.get_arguments().filter(takes_time) {
        let name = option.get_long().unwrap_or_default();
        let values = matches.get_raw(option.get_id().as_str()).into_iter().flatten();
        for text in values.filter_map(|value| value.to_str()) {
            if let Ok(TypedTime { explanation: Some(instant), .. }) = text.parse() {
                warn(format_args!("{tool}: --{name} {} is {instant}", text.trim()));
            }
        }
    }
    if let Some((name, matches)) = matches.subcommand()
        && let Some(subcommand) = command.find_subcommand(name)
    {
        explain_times(tool, subcommand, matches);
    }
}

/// No URL in the message shows its password.
fn exit_with_usage(error: &clap::Error) -> ! {
    let message = error.to_string();
    let hidden = without_logins(&message);
    if !error.use_stderr() || hidden == message {
        error.exit();
    }
    warn(hidden.trim_end());
    std::process::exit(2)
}

/// A URL may have been given where a file was expected, and then a message names it.
fn without_logins(message: &str) -> String {
    let login = Regex::new(r"://\S*@").expect("the pattern is valid");
    login.replace_all(message, "://…@").into_owned()
}

/// Runs a tool's command, and turns its result into a message and an exit code.
pub fn run(tool: &str, command: impl FnOnce() -> Result<Answer, Failure>) -> ExitCode {
    let result = interrupt::watch().map_err(Failure::from).and_then(|()| command());
    // If a signal is ending the tool, a failure may come of its cleanups, and is not to be told.
    interrupt::uninterrupted(|| conclude(tool, result))
}

fn conclude(tool: &str, result: Result<Answer, Failure>) -> ExitCode {
    let (code, message) = match result {
        Ok(Answer::Yes) | Err(Failure::PipeClosed) => return ExitCode::SUCCESS,
        Ok(Answer::No) => return ExitCode::from(1),
        Err(Failure::No(message)) => (1, message),
        Err(Failure::Unable(message)) => (2, message),
    };
    warn(format_args!("{tool}: {}", without_logins(&message)));
    ExitCode::from(code)
}

/// Prints a line on stderr. If that fails there is nowhere to say so, and unlike `eprintln!` this
/// does not panic.
pub fn warn(message: impl Display) {
    writeln!(io::stderr(), "{message}").ok();
}

/// Prints a report on stdout. A closed pipe is no failure, so the exit code still gives the answer.
pub fn print_report(report: &(impl Display + Serialize), json: bool) -> Result<(), Failure> {
    let text = if json { serde_json::to_string_pretty(report)? } else { report.to_string() };
    let mut stdout = io::stdout().lock();
    let printed = writeln!(stdout, "{}", text.trim_end()).and_then(|()| stdout.flush());
    match printed.map_err(Failure::output) {
        Err(Failure::PipeClosed) => Ok(()),
        other => other,
    }
}
