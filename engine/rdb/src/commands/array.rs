//! An array as commands.

use super::CommandSink;
use crate::{CopyError, Part, Source, ValueReader};

pub(super) fn export<S: Source>(
    commands: &mut impl CommandSink,
    key: &[u8],
    value: &mut ValueReader<S>,
) -> Result<(), CopyError> {
    commands.send(&[b"DEL", key])?;
    let start = [b"ARMSET", key];
    let mut cursor = None;
    while let Some(part) = value.next_part()? {
        match part {
            Part::ArrayCursor(index) => cursor = Some(index),
            Part::ArraySlot(index, slot) => {
                let mut digits = itoa::Buffer::new();
                commands.gather(&start, &[digits.format(index).as_bytes(), &slot.text()])?;
            }
            _ => {}
        }
    }
    commands.send_gathered(&start)?;
    if let Some(cursor) = cursor {
        commands.send(&[b"ARSEEK", key, (cursor + 1).to_string().as_bytes()])?;
    }
    Ok(())
}
