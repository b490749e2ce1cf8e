use std::process::ExitCode;

use amber_cli::{Answer, Failure, IdentityArgs};
use amber_manuals::WRITE_MANUALS;
use clap::{CommandFactory, Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: amber_cli::ExitWhenExhausted = amber_cli::ExitWhenExhausted;

const AFTER_HELP: &str = "\
Exit status: 0 fine, 1 the answer is no (torn, damaged, not found), 2 could not be done.

Examples:
  aof-tools /var/lib/redis
  aof-tools check backup.tar.gz
  aof-tools cat /var/lib/redis --since '10m ago' --match 'user:*'
  aof-tools history /var/lib/redis user:1
  aof-tools get /var/lib/redis user:1 --at 14:02
  aof-tools undo /var/lib/redis --client-name deploy --since 14:02 --to redis://127.0.0.1:6379
  aof-tools convert /var/lib/redis --skip 3f9a01c2-18734 -o restored.rdb
  aof-tools backup /var/lib/redis --to s3://backups/db1 --keep-within 7d";

/// Inspects, checks and rewinds the append-only logs of AmberKV, Redis and Valkey.
///
/// With a path alone, it prints a summary: who wrote the log, its files, the time range that can
/// be reached, what was written, every flush, and the verdict.
#[derive(Parser)]
#[command(version, after_help = AFTER_HELP, arg_required_else_help = true)]
#[command(subcommand_negates_reqs = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[arg(required = true, help = aof_tools::PATH_HELP)]
    path: Option<std::path::PathBuf>,
    #[command(flatten)]
    options: aof_tools::CheckOptions,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    identities: IdentityArgs,
    #[command(flatten)]
    uncommitted: aof_tools::UncommittedArgs,
}

/// Each module has `Args`, whose doc comment is its help, and `Args::run`.
macro_rules! subcommands {
    ($($name:ident => $module:ident,)*) => {
        #[derive(Subcommand)]
        enum Command {
            $($name(Box<aof_tools::$module::Args>),)*
        }

        impl Command {
            fn run(self, json: bool) -> Result<Answer, Failure> {
                match self {
                    $(Self::$name(args) => args.run(json),)*
                }
            }
        }
    };
}

subcommands! {
    Check => check,
    Cat => cat,
    History => history,
    Get => get,
    Diff => diff,
    Undo => undo,
    Convert => convert,
    Replay => replay,
    Repair => repair,
    Backup => backup,
    Backups => backups,
    Restore => restore,
}

fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().collect();
    if words.get(1).is_some_and(|word| word == WRITE_MANUALS) {
        return amber_manuals::write_manuals(Arguments::command(), &words[2..]);
    }
    let Arguments { command, path, options, json, identities, uncommitted } =
        amber_cli::parse_arguments(words);
    amber_cli::run("aof-tools", || {
        identities.install()?;
        uncommitted.install();
        match (command, path) {
            (None, Some(path)) => aof_tools::summary::run(&path, &options, json),
            (Some(command), None) if options == Default::default() => command.run(json),
            _ => Err(Failure::Unable(
                "the path goes after the command, and so do its options: aof-tools check PATH"
                    .into(),
            )),
        }
    })
}
