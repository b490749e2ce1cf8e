//! What AmberKV can hold. The server's loader and every tool ask here, so they cannot disagree.
//!
//! [`Foreign`] is what it cannot hold, and [`Carried`] what it holds without understanding. [`Needs`]
//! sums them up for a whole dump, and [`Unloadable`] is why a dump or a log does not load.

mod carried;
mod module_types;
mod modules;
mod needs;
mod table;
mod unloadable;

pub use carried::{Carried, StoredRecord, StoredValue};
pub use module_types::ModuleType;
pub use modules::Module;
pub use needs::{Found, Needs};
pub use table::{DEFAULT_DATABASES, Foreign, MAX_DATABASES, is_foreign_format};
pub use unloadable::{Remedy, Unloadable, Unsupported, shell_word};
