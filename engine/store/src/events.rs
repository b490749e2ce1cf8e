//! What the store did or saw by itself, for its owner to log and announce.

#[derive(Debug, PartialEq, Eq)]
pub struct Event {
    pub db: usize,
    pub key: Box<[u8]>,
    pub kind: EventKind,
}

#[derive(Debug, PartialEq, Eq)]
pub enum EventKind {
    /// The key's time had passed, and it was removed.
    Expired,
    /// The same for fields of a hash. If none are left, the key went with them.
    FieldsExpired { fields: Vec<Box<[u8]>>, emptied: bool },
    /// The key was removed to make room.
    Evicted,
    /// Reported only after [`Store::report_lookups`](crate::Store::report_lookups).
    Created,
    /// The key was given a whole new value. Reported only on request, like `Created`.
    Overwritten { changes_type: bool },
    /// A read found no such key. Reported only on request, like `Created`.
    Missed,
}
