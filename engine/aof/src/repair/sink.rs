//! Writes the new log. Our commits become frames again, and Redis's commands stay without: a frame
//! would claim a time and a checksum that they never had.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::mem;

use amber_disk::{File, Result};
use amber_resp::write_command;
use amber_resp::writer::{UNKNOWN_WRITER_LINE, write_writer_line};

use super::Draft;
use super::listing::Listing;
use crate::verify::find_lines;
use crate::{
    Attributed, Command, Entry, FileNames, Frame, FrameLine, IDENTITY_FIELD, Kind, Manifest,
    Predecessor, STEP_FIELD, SegmentId, Source, Writer, timestamp_line,
};

const FLUSH_LEN: usize = 256 << 10;

pub(super) struct Sink<'a> {
    draft: Draft<'a>,
    listing: &'a Listing,
    manifest: Manifest,
    /// What the base says of the first segment, which so keeps its place after the archive.
    pub(super) first: Option<(SegmentId, Option<Predecessor>)>,
    open: Option<Open>,
    /// The commands of the frame that is being gathered, and the database before them.
    frame: (Vec<u8>, u32),
    selected: Option<u32>,
    /// The whole `#W` line that holds at the end of that frame. Empty if none does.
    writer_line: Vec<u8>,
    in_transaction: bool,
    /// Where the last command ended in its file.
    read_up_to: u64,
    time_ms: u64,
    /// Those of the file that is being read, as far as they are not written yet.
    notes: VecDeque<Note>,
}

/// A frame's field that outlives its commands: a step of the clock, without which the tools would
/// misread the times around it, or the data's identity.
struct Note {
    offset: u64,
    time_ms: u64,
    name: &'static str,
    value: String,
}

struct Open {
    file: Box<dyn File>,
    id: Option<SegmentId>,
    takes_frames: bool,
    written: u64,
    buffer: Vec<u8>,
}

impl Open {
    fn len(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }

    fn flush(&mut self) -> Result<()> {
        self.file.write_at(&self.buffer, self.written)?;
        self.written += mem::take(&mut self.buffer).len() as u64;
        Ok(())
    }

    /// The whole file is synced before anything names it, so each frame may say so.
    fn put_frame(&mut self, time_ms: u64, db: u32, fields: &[(&str, &str)], commands: &[u8]) {
        if let Some(id) = self.id.filter(|_| self.takes_frames) {
            let frame = Frame { time_ms, offset: self.len(), db, synced: self.len(), fields };
            self.buffer.extend_from_slice(&frame.line(id, commands));
        }
        self.buffer.extend_from_slice(commands);
    }
}

impl<'a> Sink<'a> {
    pub(super) fn new(draft: Draft<'a>, listing: &'a Listing) -> Self {
        Self {
            draft,
            listing,
            manifest: Manifest::default(),
            first: None,
            open: None,
            frame: (Vec::new(), 0),
            selected: None,
            writer_line: Vec::new(),
            in_transaction: false,
            read_up_to: 0,
            time_ms: 0,
            notes: VecDeque::new(),
        }
    }

    pub(super) fn has_base(&self) -> bool {
        self.manifest.base.is_some()
    }

    /// Writes the base, or a lone file's preamble, and returns its content.
    pub(super) fn write_base(
        &mut self,
        is_rdb: bool,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<amber_disk::Mapping> {
        let (names, seq) = (FileNames(&self.listing.name), self.listing.free_seq);
        let name = match is_rdb {
            _ if self.listing.is_lone() => self.listing.name.clone(),
            true => names.rdb_base(seq),
            false => names.command_base(seq),
        };
        let file = self.draft.disk.create(&self.draft.folder.join(&name))?;
        write(&mut amber_disk::Writer::new(&*file))?;
        file.sync()?;
        self.manifest.base = Some(Entry { name, seq, id: None });
        let (content, written) = (file.map()?, file.size()?);
        if self.listing.is_lone() {
            self.open =
                Some(Open { file, id: None, takes_frames: false, written, buffer: Vec::new() });
        }
        Ok(content)
    }

    /// Takes each kept command, and each `SELECT`, `MULTI` and `EXEC` between them.
    pub(super) fn put(&mut self, attributed: &Attributed<'_>) -> Result<()> {
        let Attributed { command, writer, lines_len } = attributed;
        let follows = mem::replace(&mut self.read_up_to, command.offset + command.len as u64);
        let is_in_same_frame = command.is_framed && follows == command.offset - *lines_len as u64;
        if !self.in_transaction && !is_in_same_frame {
            self.begin_commit(command)?;
        }
        match command.kind {
            Kind::Select => return Ok(()),
            Kind::Exec if !self.in_transaction => return Ok(()),
            Kind::Multi | Kind::Exec => self.in_transaction = command.kind == Kind::Multi,
            Kind::Other => {}
        }
        if self.selected.replace(command.db) != Some(command.db) {
            write_command(&mut self.frame.0, &["SELECT", &command.db.to_string()]);
        }
        if self.open.as_ref().is_some_and(|open| open.takes_frames) {
            self.put_writer(*writer);
        }
        write_command(&mut self.frame.0, command.args);
        Ok(())
    }

    fn put_writer(&mut self, writer: Option<Writer<'_>>) {
        if writer == Writer::parse(&self.writer_line, None) {
            return;
        }
        let line = writer.map_or(UNKNOWN_WRITER_LINE.to_vec(), |writer| writer.line());
        write_writer_line(&mut self.frame.0, &line, &self.writer_line);
        self.writer_line = line;
    }

    /// The next command is from another file.
    pub(super) fn part(&mut self) {
        self.read_up_to = u64::MAX;
    }

    /// To be called before the commands of `file`, the segment `id`, are put.
    pub(super) fn find_notes(&mut self, file: &dyn File, id: Option<SegmentId>) -> Result<()> {
        self.notes.clear();
        let Some(id) = id else { return Ok(()) };
        find_lines(file, id, |line, offset| {
            let note = |name, value| Note { offset, time_ms: line.time_ms, name, value };
            self.notes.extend(line.step_ms().map(|ms| note(STEP_FIELD, ms.to_string())));
            self.notes.extend(line.data_identity().map(|id| note(IDENTITY_FIELD, id.to_string())));
        })
    }

    /// The rest of the file is dropped, and its times with it. What is kept is the same data set.
    pub(super) fn forget_steps(&mut self) {
        self.notes.retain(|note| note.name == IDENTITY_FIELD);
        self.notes.iter_mut().for_each(|note| note.time_ms = self.time_ms);
    }

    /// Ends the commit that is being gathered, and writes the notes before `offset` in the file.
    pub(super) fn put_notes_before(&mut self, offset: u64) -> Result<()> {
        self.end_commit()?;
        while let Some(note) = self.notes.pop_front_if(|note| note.offset < offset) {
            self.time_ms = note.time_ms;
            let db = self.selected.unwrap_or(0);
            self.file_for(true)?.put_frame(note.time_ms, db, &[(note.name, &note.value)], &[]);
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Source> {
        self.end_commit()?;
        if self.open.is_none() {
            self.begin_file(false)?;
        }
        self.close()?;
        let Draft { disk, folder } = self.draft;
        let mut source = Source::File(folder.join(&self.listing.name));
        if !self.listing.is_lone() {
            source = Source::Manifest(folder.join(FileNames(&self.listing.name).manifest()));
            let file = disk.create(source.path())?;
            file.write_at(&self.manifest.encode(), 0)?;
            file.sync()?;
        }
        disk.sync_folder(folder)?;
        Ok(source)
    }

    fn begin_commit(&mut self, first: &Command<'_>) -> Result<()> {
        self.put_notes_before(first.offset)?;
        let time_ms = first.time_ms.unwrap_or(self.time_ms);
        let is_other_second = time_ms / 1000 != self.time_ms / 1000;
        self.time_ms = time_ms;
        let ends_frames = self.file_for(first.is_framed)?.takes_frames && !first.is_framed;
        let open = self.open.as_mut().expect("a file was just begun");
        if ends_frames {
            open.takes_frames = false;
            self.selected = None;
        }
        if !first.is_framed
            && first.time_ms.is_some()
            && (is_other_second || self.selected.is_none())
        {
            open.buffer.extend_from_slice(timestamp_line(time_ms).as_bytes());
        }
        self.frame.1 = self.selected.unwrap_or(0);
        Ok(())
    }

    /// The file in which the next frame, or the next of Redis's commands, belongs.
    fn file_for(&mut self, is_framed: bool) -> Result<&mut Open> {
        let fits = |open: &Open| open.takes_frames || !is_framed || self.listing.is_lone();
        if !self.open.as_ref().is_some_and(fits) {
            self.begin_file(is_framed)?;
        }
        Ok(self.open.as_mut().expect("a file was just begun"))
    }

    fn end_commit(&mut self) -> Result<()> {
        let (commands, db) = &mut self.frame;
        let Some(open) = self.open.as_mut().filter(|_| !commands.is_empty()) else { return Ok(()) };
        open.put_frame(self.time_ms, *db, &[], commands);
        commands.clear();
        self.writer_line.clear();
        if open.buffer.len() < FLUSH_LEN { Ok(()) } else { open.flush() }
    }

    fn begin_file(&mut self, for_frames: bool) -> Result<()> {
        let previous = self.close()?;
        let fresh = || (SegmentId::new(RandomState::new().hash_one(self.time_ms)), previous);
        let opening = self.first.take().or_else(|| for_frames.then(fresh));
        let seq = self.listing.free_seq + self.manifest.segments.len() as u64;
        let name = match self.listing.is_lone() {
            true => self.listing.name.clone(),
            false => FileNames(&self.listing.name).segment(seq),
        };
        let file = self.draft.disk.create(&self.draft.folder.join(&name))?;
        let line = opening.map(|(id, previous)| FrameLine::opening(id, previous, self.time_ms));
        let (id, buffer) =
            (opening.map(|(id, _)| id), line.map(|line| line.to_vec()).unwrap_or_default());
        self.open = Some(Open { file, id, takes_frames: id.is_some(), written: 0, buffer });
        self.manifest.segments.push(Entry { name, seq, id });
        self.selected = None;
        Ok(())
    }

    fn close(&mut self) -> Result<Option<Predecessor>> {
        let Some(mut open) = self.open.take() else { return Ok(None) };
        // Without an empty frame, damage to the last commit would pass for a torn tail.
        open.put_frame(self.time_ms, self.selected.unwrap_or(0), &[], &[]);
        open.flush()?;
        open.file.sync()?;
        Ok(Some(Predecessor { id: open.id, len: open.len() }))
    }

    /// The time of the base, for a log that has no commit after it.
    pub(super) fn note_time(&mut self, time_ms: u64) {
        self.time_ms = time_ms;
    }
}
