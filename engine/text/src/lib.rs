//! Numbers, times, keys and slots as people read and type them, in messages, options and JSON.

mod display;
mod parse;
mod slots;
mod typed_time;

pub use display::{Count, Counted, Escaped, Size, Time, shown};
pub use parse::Millis;
pub use slots::Slots;
pub use typed_time::TypedTime;
