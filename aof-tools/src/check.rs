//! The verdict on a log, with its place, its cause and the next step.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use amber_aof::{Fault, FileNames, Loaded, Report, Source, Verdict, load};
use amber_cli::{Answer, Failure, Progress, print_report};
use amber_rdb::support::Unsupported;
use amber_replay::Replayer;
use amber_text::Counted;
use serde::Serialize;

use crate::input::{UncommittedTail, read_manifest};
use crate::{Databases, Input, PATH_HELP, advice, shown};

/// A larger log is loaded only on request: the check may be sharing its machine with the server.
const MAX_LOADED_UNASKED: u64 = 64 << 20;
const UNSUPPORTED: &str = "unsupported";

/// Tell whether a server would start on a log, and what to do if not
#[derive(clap::Args)]
pub struct Args {
    #[arg(help = PATH_HELP)]
    path: PathBuf,
    #[command(flatten)]
    options: CheckOptions,
}

impl Args {
    pub fn run(self, json: bool) -> Result<Answer, Failure> {
        let check = Check::of(&Input::open_silently(&self.path)?, &self.options)?;
        print_report(&check, json)?;
        Ok(check.answer())
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, clap::Args)]
#[command(about = None, long_about = None)]
pub struct CheckOptions {
    #[command(flatten)]
    pub databases: Databases,
    /// Run the commands also of a log of over 64 MiB, which takes as much memory as a server, or of
    /// a lone segment, where they may fail for lack of its base
    #[arg(long)]
    pub load: bool,
    /// Never run the commands. One that would fail then goes unnoticed
    #[arg(long, conflicts_with = "load")]
    pub no_load: bool,
}

#[derive(Debug, Serialize)]
pub struct Check {
    /// The manifest, or the lone file.
    log: String,
    verdict: &'static str,
    /// The intact commands, and those of them that no checksum covers.
    commands: u64,
    unchecksummed_commands: u64,
    /// Whether the commands were run.
    loaded: bool,
    #[serde(flatten)]
    finding: Option<Finding>,
    /// Only in the log of a group's member.
    #[serde(skip_serializing_if = "Option::is_none")]
    uncommitted: Option<UncommittedTail>,
    next_step: Option<String>,
}

#[derive(Debug, Serialize)]
struct Finding {
    file: String,
    /// `None` if the file is missing.
    offset: Option<u64>,
    intact_bytes: u64,
    cause: String,
    rule: &'static str,
}

impl Check {
    pub fn of(input: &Input, options: &CheckOptions) -> Result<Self, Failure> {
        Ok(Self::with_report(input, options)?.0)
    }

    pub(crate) fn with_report(
        input: &Input,
        options: &CheckOptions,
    ) -> Result<(Self, Report), Failure> {
        let runs_commands = options.load || (!options.no_load && is_loaded_unasked(input));
        let mut replayer = match runs_commands {
            true => options.databases.replayer(),
            false => Replayer::without_running(options.databases.count()),
        };
        let bar = OnceLock::new();
        replayer.report_to(move |done, total| bar.get_or_init(|| Progress::new(total)).reach(done));
        // In this order, as a server may save meanwhile.
        let save_point = input.save_point();
        let Loaded { report, unsupported } =
            load(input.whole_disk(), input.source(), &mut replayer)?;
        let mut check = Self::new(input, &report, unsupported, runs_commands);
        let is_loadable = matches!(check.verdict, "clean" | "torn");
        if let Some(missed) =
            save_point.filter(|point| is_loadable && !point.is_reached_by(&report))
        {
            check.note_short(input, &report, &missed.dump);
        }
        Ok((check, report))
    }

    fn note_short(&mut self, input: &Input, report: &Report, dump: &Path) {
        let (dump, last) = (shown(dump), report.files.last());
        let end = last.map_or(0, |file| file.end);
        self.verdict = "damaged";
        self.finding = Some(Finding {
            file: shown(last.map_or(input.source().path(), |file| &file.path)),
            offset: Some(end),
            intact_bytes: end,
            cause: format!("the log had come further than this when {dump} was saved"),
            rule: "short",
        });
        self.next_step = Some(format!(
            "start the server, which uses the dump if that has every write of the log, and otherwise \
             says how to choose. To use this log, move {dump} aside."
        ));
    }

    pub fn answer(&self) -> Answer {
        if self.finding.is_none() { Answer::Yes } else { Answer::No }
    }

    fn new(
        input: &Input,
        report: &Report,
        unsupported: Option<(PathBuf, Unsupported)>,
        loaded: bool,
    ) -> Self {
        let next_step = match &unsupported {
            Some((_, cause)) => Some(advice::after_unsupported(input.source(), cause)),
            None => advice::next_step(input.source(), report),
        };
        let (verdict, finding) = match &report.verdict {
            _ if let Some((path, Unsupported { offset, problem, .. })) = unsupported => {
                let finding = Finding {
                    file: shown(&path),
                    offset: Some(offset),
                    intact_bytes: offset,
                    cause: problem,
                    rule: UNSUPPORTED,
                };
                (UNSUPPORTED, Some(finding))
            }
            Verdict::Clean => ("clean", None),
            Verdict::Torn(torn) => {
                let finding = Finding {
                    file: shown(&torn.path),
                    offset: Some(torn.keep),
                    intact_bytes: torn.keep,
                    cause: torn.cause.to_string(),
                    rule: "torn-tail",
                };
                ("torn", Some(finding))
            }
            Verdict::Damaged(damage) => {
                let missing =
                    matches!(damage.cause, Fault::MissingFile | Fault::MissingManifest { .. });
                let finding = Finding {
                    file: shown(&damage.path),
                    offset: (!missing).then_some(damage.offset),
                    intact_bytes: damage.intact_bytes,
                    cause: damage.explanation(),
                    rule: damage.rule.name(),
                };
                ("damaged", Some(finding))
            }
        };
        Self {
            log: shown(input.source().path()),
            verdict,
            commands: report.commands(),
            unchecksummed_commands: report.files.iter().map(|file| file.unframed_commands).sum(),
            loaded,
            finding,
            uncommitted: input.uncommitted().cloned(),
            next_step: next_step.map(|step| match input.is_packed() {
                true => format!("unpack {}, and then: {step}", shown(input.path())),
                false => step,
            }),
        }
    }
}

/// No server starts on one, and its commands may fail for lack of its base.
fn is_lone_segment(source: &Source) -> bool {
    matches!(source, Source::File(path) if path.to_str().is_some_and(FileNames::is_segment))
}

fn is_loaded_unasked(input: &Input) -> bool {
    let source = input.source();
    let paths = match read_manifest(input.whole_disk(), source) {
        Some(listed) => {
            listed.files().map(|file| source.path().with_file_name(&file.name)).collect()
        }
        None => vec![source.path().to_owned()],
    };
    // The scan reports a file that cannot be looked at.
    let sizes = paths.iter().filter_map(|path| Some(input.whole_disk().metadata(path).ok()??.size));
    !is_lone_segment(source) && sizes.sum::<u64>() <= MAX_LOADED_UNASKED
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let commands = Counted(self.commands, "command");
        if let Some(Finding { file, offset, cause, .. }) = &self.finding {
            let place = offset.map(|offset| format!(" at byte {offset}")).unwrap_or_default();
            writeln!(f, "{}: {file}{place}", self.verdict)?;
            writeln!(f, "Cause: {cause}.")?;
            if self.verdict != UNSUPPORTED {
                writeln!(f, "Intact: {commands} before it.")?;
            }
        } else {
            writeln!(f, "{}: {}, {commands}", self.verdict, self.log)?;
        }
        if self.unchecksummed_commands > 0 {
            let count = Counted(self.unchecksummed_commands, "command");
            writeln!(f, "Only the form of {count} was checked, as Redis writes no checksums.")?;
        }
        if let Some(tail) = &self.uncommitted {
            writeln!(f, "Uncommitted: {tail}. The other commands leave that out.")?;
        }
        if !self.loaded {
            writeln!(
                f,
                "The commands were not run, so a server may still refuse the log. To run them, \
                 use --load."
            )?;
        }
        self.next_step.iter().try_for_each(|step| writeln!(f, "Next: {step}"))
    }
}
