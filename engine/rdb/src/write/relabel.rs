//! A copy of a dump with other aux fields.

use std::io::Write;

use super::{WriteOptions, Writer};
use crate::format::{FOOTER_LEN, HEADER_LEN};
use crate::{CopyError, Element, Ending, Reader, Record, crc64};

/// Copies a dump of a writable version, with the aux fields `added` and without those that `keeps`
/// rejects by name. Every value keeps its bytes, whatever its type. The checksums are new.
pub fn relabel(
    dump: &[u8],
    added: &[(&str, String)],
    keeps: impl Fn(&[u8]) -> bool,
    out: impl Write,
) -> Result<(), CopyError> {
    let mut reader = Reader::new(dump)?;
    let options = WriteOptions { version: reader.version(), ..WriteOptions::default() };
    let mut writer = Writer::new(out, options)?;
    let mut added = added.iter();
    loop {
        let start = reader.offset() as usize;
        let record = reader.next_record()?;
        if !matches!(record, Some(Record::Aux { .. })) {
            added.try_for_each(|(name, value)| writer.aux(name, Element::new(value.as_bytes())))?;
        }
        match record {
            None => return Ok(writer.finish().map(drop)?),
            Some(Record::Aux { name, value }) if keeps(&name.text()) => {
                writer.aux(&*name.text(), value)?;
            }
            Some(Record::Aux { .. }) => {}
            Some(Record::SelectDb(db)) => writer.select_db(db)?,
            Some(Record::SizeHint { keys, expiring }) => writer.size_hint(keys, expiring),
            Some(Record::Function(source)) => writer.function(&source.text())?,
            Some(Record::ModuleAux(_)) => writer.module_aux(reader.module_aux())?,
            Some(Record::SlotImport | Record::Template | Record::Command(_)) => {
                writer.copy(&dump[start..reader.offset() as usize], false)?
            }
            Some(Record::Key(key, value)) => {
                value.skip()?;
                writer.copy(&dump[key.offset as usize..value.offset() as usize], true)?;
            }
        }
    }
}

/// Copies a dump that cannot be decoded, without those of its first aux fields that `keeps` rejects.
/// It gets a new checksum if it had one.
pub fn relabel_undecoded(
    dump: &[u8],
    ending: Ending,
    keeps: impl Fn(&[u8]) -> bool,
    mut out: impl Write,
) -> Result<(), CopyError> {
    let content = &dump[..ending.len as usize - (FOOTER_LEN - 1)];
    let mut reader = Reader::new(content)?;
    let mut head = content[..HEADER_LEN].to_vec();
    let mut rest = HEADER_LEN;
    while let Ok(Some(Record::Aux { name, .. })) = reader.next_record() {
        let is_kept = keeps(&name.text());
        let end = reader.offset() as usize;
        if is_kept {
            head.extend_from_slice(&content[rest..end]);
        }
        rest = end;
    }
    let crc = match ending.is_verified {
        true => crc64::update(crc64::checksum(&head), &content[rest..]),
        false => 0,
    };
    out.write_all(&head)?;
    out.write_all(&content[rest..])?;
    Ok(out.write_all(&crc.to_le_bytes())?)
}
