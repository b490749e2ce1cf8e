//! The aux field for a value that holds more than Redis's form of it does.

use amber_resp::{parse_command, parse_i64, write_command};

use crate::Element;

/// It follows the key, which has the form that Redis would write. Readers may pass over it.
pub const EXACT_FIELD: &str = "amber-exact";

/// Whether an aux field of this name is that one.
pub fn is_exact_field(name: Element<'_>) -> bool {
    *name.text() == *EXACT_FIELD.as_bytes()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ExactValue<'a> {
    pub db: u32,
    pub key: &'a [u8],
    /// For `RESTORE`.
    pub payload: &'a [u8],
}

impl<'a> ExactValue<'a> {
    pub fn encode(self) -> Vec<u8> {
        let mut field = Vec::new();
        write_command(&mut field, &[self.db.to_string().as_bytes(), self.key, self.payload]);
        field
    }

    pub fn decode(field: &'a [u8]) -> Option<Self> {
        let mut words = Vec::new();
        parse_command(field, &mut words).ok()??;
        let [db, key, payload] = words[..] else { return None };
        Some(Self { db: parse_i64(db)?.try_into().ok()?, key, payload })
    }
}
