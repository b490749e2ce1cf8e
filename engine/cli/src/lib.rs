//! The terminal side of both tools: exit codes, input and output, tables, and the options and
//! reports of backups and restores.

mod allocator;
mod archive;
mod backups;
mod csv;
mod exit;
mod folder;
mod input;
mod output;
mod progress;
mod table;
mod terminal;

pub use allocator::ExitWhenExhausted;
pub use archive::{Archive, TAR_HEADER_LEN, is_tar, spool, unreadable};
pub use backups::{
    ConfigFeed, IdentityArgs, ListArgs, StoreArgs, Unchanged, fetch_config, open_destination,
    restore_config, tell_of_better_backup, tell_of_restored_config,
};
pub use csv::CsvCell;
pub use exit::{Answer, Failure, parse_arguments, print_report, run, warn};
pub use folder::{DataFolder, FolderArgs, NewFolder};
pub use input::{Contents, no_scratch};
pub use output::{Output, OutputArgs, mode_of_result};
pub use progress::Progress;
pub use table::{Align, Table};
pub use terminal::Terminal;
