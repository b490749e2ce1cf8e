//! The log of a group's member, which is also its Raft log. Each frame with commands is an entry.

use std::collections::VecDeque;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use amber_disk::{Access, Disk, DiskError, File};

use crate::frame::{Line, MAX_ANNOTATION, Opening};
use crate::scan::read_content;
use crate::scan::window::Window;
use crate::{Kind, Manifest, Run, SegmentId, Source, check};

/// How the lines start of an entry that names the group's members.
pub const ROSTER_PREFIX: &str = "#G ";

/// An entry's place in the history of its group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct EntryId {
    pub term: u64,
    pub index: u64,
}

/// What the opening frame of a member's segment says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemberMark {
    pub member: u64,
    /// The last entry before the segment.
    pub after: EntryId,
    pub commit: u64,
}

/// Where the frame of an entry is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EntryPlace {
    pub index: u64,
    pub segment: SegmentId,
    pub offset: u64,
    /// Where the segment's last commands before it end, or else its opening frame.
    pub commands_end: u64,
}

#[derive(Clone, Debug)]
pub struct StoredEntry {
    pub id: EntryId,
    pub place: EntryPlace,
    pub content: Vec<u8>,
}

/// The place from which a member's log is not known to be committed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommitPoint {
    pub path: PathBuf,
    pub offset: u64,
}

/// The end of a member's log.
#[derive(Clone, Debug)]
pub struct MemberLog {
    pub member: u64,
    /// The entry before the first of `entries`. It is committed.
    pub before: EntryId,
    pub entries: VecDeque<StoredEntry>,
    pub commit: u64,
    /// `None` if every entry is committed.
    pub commit_point: Option<CommitPoint>,
}

impl EntryId {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (term, index) = str::from_utf8(text).ok()?.split_once(':')?;
        Some(Self { term: term.parse().ok()?, index: index.parse().ok()? })
    }
}

impl Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.term, self.index)
    }
}

impl MemberLog {
    /// One that has no entry after its base.
    pub fn after(member: u64, last: EntryId) -> Self {
        Self {
            member,
            before: last,
            entries: VecDeque::new(),
            commit: last.index,
            commit_point: None,
        }
    }

    /// Reads up to the first fault, which is for [`scan`](crate::scan) to judge. It keeps every entry
    /// that is not known to be committed, and earlier ones for as long as all take `kept_bytes`.
    /// `None` if no member wrote the end of the log, or its entries have a gap.
    pub fn read(
        disk: &dyn Disk,
        source: &Source,
        kept_bytes: usize,
    ) -> Result<Option<Self>, DiskError> {
        let segments = member_segments(disk, source)?;
        let mut reader: Option<EntryReader> = None;
        let mut has_other_commands = false;
        for (path, id, mark) in &segments {
            let earlier = reader.take().filter(|earlier| earlier.log.member == mark.member);
            let reader =
                reader.insert(earlier.unwrap_or_else(|| EntryReader::new(mark, kept_bytes)));
            reader.has_gap |= reader.log.last() != mark.after;
            has_other_commands = reader.read(&*disk.open(path, Access::Read)?, *id)?;
        }
        // A torn tail can begin like a command too.
        if has_other_commands && check(disk, source)?.redis_wrote_last() {
            return Ok(None);
        }
        let Some(EntryReader { mut log, has_gap: false, .. }) = reader else { return Ok(None) };
        let first_uncommitted = log.uncommitted().next().map(|entry| entry.place);
        log.commit_point = first_uncommitted.and_then(|place| {
            let (path, ..) = segments.into_iter().find(|(_, id, _)| *id == place.segment)?;
            Some(CommitPoint { path, offset: place.offset })
        });
        Ok(Some(log))
    }

    pub fn last(&self) -> EntryId {
        self.entries.back().map_or(self.before, |entry| entry.id)
    }

    pub fn uncommitted(&self) -> impl Iterator<Item = &StoredEntry> {
        self.entries.iter().filter(|entry| entry.id.index > self.commit)
    }

    /// For the opening frame of the next segment.
    pub fn mark(&self) -> MemberMark {
        MemberMark { member: self.member, after: self.last(), commit: self.commit }
    }
}

/// The commands of an entry. `None` unless a log could hold it, as the first of any file.
pub fn entry_commands(content: &[u8]) -> Option<Run<'_>> {
    let run = read_content(Path::new(""), content)?;
    let selects_first = run.iter().next().is_none_or(|first| first.kind == Kind::Select);
    selects_first.then_some(run)
}

/// The last segments of the log, as far back as a member began them.
fn member_segments(
    disk: &dyn Disk,
    source: &Source,
) -> Result<Vec<(PathBuf, SegmentId, MemberMark)>, DiskError> {
    let mut segments = Vec::new();
    for path in listed_segments(disk, source)?.into_iter().rev() {
        let Some(segment) = MemberSegment::open(disk, path)? else { break };
        segments.push((segment.path, segment.id, segment.mark));
    }
    segments.reverse();
    Ok(segments)
}

/// None without a manifest that can be read.
pub(crate) fn listed_segments(disk: &dyn Disk, source: &Source) -> Result<Vec<PathBuf>, DiskError> {
    let Source::Manifest(path) = source else { return Ok(Vec::new()) };
    if disk.metadata(path)?.is_none_or(|file| file.size > Manifest::MAX_LEN) {
        return Ok(Vec::new());
    }
    let manifest = Manifest::parse(&disk.read(path)?).unwrap_or_default();
    Ok(manifest.segments.iter().map(|entry| path.with_file_name(&entry.name)).collect())
}

pub(crate) struct MemberSegment {
    pub(crate) path: PathBuf,
    pub(crate) file: Box<dyn File>,
    pub(crate) id: SegmentId,
    pub(crate) mark: MemberMark,
}

impl MemberSegment {
    /// `None` if it is missing, or no member began it.
    pub(crate) fn open(disk: &dyn Disk, path: PathBuf) -> Result<Option<Self>, DiskError> {
        if disk.metadata(&path)?.is_none() {
            return Ok(None);
        }
        let file = disk.open(&path, Access::Read)?;
        let mut start = [0; MAX_ANNOTATION];
        let len = file.read_at(&mut start, 0)?;
        let Some(Opening { id, mark: Some(mark), .. }) = Opening::parse(&start[..len]) else {
            return Ok(None);
        };
        Ok(Some(Self { path, file, id, mark }))
    }
}

struct EntryReader {
    log: MemberLog,
    bytes: usize,
    kept_bytes: usize,
    has_gap: bool,
}

impl EntryReader {
    /// A member's log begins with a base, or with the data that its group was formed from. Either
    /// is committed.
    fn new(mark: &MemberMark, kept_bytes: usize) -> Self {
        let log = MemberLog::after(mark.member, mark.after);
        Self { log, bytes: 0, kept_bytes, has_gap: false }
    }

    /// Tells whether something like a command follows the last frame.
    fn read(&mut self, file: &dyn File, segment: SegmentId) -> Result<bool, DiskError> {
        let mut window = Window::new(file, file.size()?, Window::SEQUENTIAL);
        let mut offset = 0;
        let mut commands_end = 0;
        loop {
            let bytes = window.at(offset, MAX_ANNOTATION)?;
            let Some(line) = Line::parse(bytes).filter(|line| line.offset == offset) else {
                return Ok(bytes.starts_with(b"*"));
            };
            let Some(seal) = line.verify(segment) else { return Ok(false) };
            let (entry, commit) = (line.entry(), line.commit());
            let start = offset + line.len() as u64;
            let len = usize::try_from(line.commands_len).unwrap_or(usize::MAX);
            let content = window.at(start, len)?.get(..len);
            let Some(content) = content.filter(|content| seal.matches(content)) else {
                return Ok(false);
            };
            if let Some(id) = entry {
                let place = EntryPlace { index: id.index, segment, offset, commands_end };
                self.push(StoredEntry { id, place, content: without_timestamp(content).to_vec() });
            }
            self.note_commit(commit.unwrap_or(0));
            if offset == 0 || len > 0 {
                commands_end = start + len as u64;
            }
            offset = start + len as u64;
        }
    }

    fn push(&mut self, entry: StoredEntry) {
        self.has_gap |= self.log.last().index.checked_add(1) != Some(entry.id.index);
        self.bytes += size_of(&entry);
        self.log.entries.push_back(entry);
    }

    fn note_commit(&mut self, commit: u64) {
        let log = &mut self.log;
        log.commit = log.commit.max(commit.min(log.last().index));
        while self.bytes > self.kept_bytes
            && let Some(oldest) = log.entries.pop_front_if(|entry| entry.id.index <= log.commit)
        {
            self.bytes -= size_of(&oldest);
            log.before = oldest.id;
        }
    }
}

fn size_of(entry: &StoredEntry) -> usize {
    size_of_val(entry) + entry.content.len()
}

/// Each member puts its own `#TS:` lines before entries.
fn without_timestamp(content: &[u8]) -> &[u8] {
    match memchr::memchr(b'\n', content) {
        Some(end) if content.starts_with(b"#TS:") => &content[end + 1..],
        _ => content,
    }
}
