//! Writing an array.

use std::io::Write;

use super::ValueWriter;
use crate::format::{array_tag, value_type};
use crate::{ArrayValue, Element, WriteError};

/// Redis refuses a longer text under the tag for short ones.
const LONGEST_SHORT_TEXT: usize = 7;

impl<W: Write> ValueWriter<'_, W> {
    /// Writes exactly `count` slots, which is at least one. `cursor` is the index of the last
    /// insertion.
    pub fn array<'i>(
        self,
        cursor: Option<u64>,
        count: usize,
        slots: impl IntoIterator<Item = (u64, Element<'i>)>,
    ) -> Result<(), WriteError> {
        let output = self.begin(value_type::ARRAY)?;
        if !output.version.has_arrays() {
            return Err(output.unrepresentable("arrays"));
        }
        output.length(count as u64);
        output.length(cursor.is_some().into());
        if let Some(cursor) = cursor {
            output.length(cursor);
        }
        let mut written = 0;
        for (index, element) in slots {
            output.length(index);
            match ArrayValue::of(element) {
                ArrayValue::Double(number) => {
                    output.length(array_tag::DOUBLE);
                    output.verbatim(&number.to_le_bytes())?;
                }
                value if let Some(number) = value.as_saved_integer() => {
                    output.length(array_tag::INTEGER);
                    output.verbatim(&number.to_le_bytes())?;
                }
                _ => {
                    let is_short = element.text_len() <= LONGEST_SHORT_TEXT;
                    output.length(if is_short { array_tag::SHORT_TEXT } else { array_tag::TEXT });
                    output.blob(&element.text())?;
                }
            }
            written += 1;
        }
        if written == count && count > 0 { Ok(()) } else { Err(WriteError::Inconsistent) }
    }
}
