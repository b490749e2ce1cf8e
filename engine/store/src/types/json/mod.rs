//! JSON documents, with the behaviour and the saved form of RedisJSON's.
//!
//! A value of up to a kibibyte is *packed*: it is held as the CBOR that a dump has. A larger one is
//! *open*: a container of nodes, each of which is packed or open in turn. So a document takes about
//! its saved size, and a change rewrites one packed piece at most.

mod array;
mod cbor;
mod editor;
mod location;
mod node;
mod number;
mod object;
mod parse;
mod path;
mod print;
mod saved;
mod small_bytes;
#[cfg(test)]
mod tests;
mod typed_array;
mod view;

pub use editor::Editor;
pub use location::{Location, Step};
use node::Node;
pub use number::{ElementType, Number, NumberError, Operation};
pub use parse::ParseError;
pub use path::{Item, Path, PathError, Searcher, Wanted};
pub use print::{Printer, Style, TooLong};
pub use view::{Children, Content, Value};

/// How many containers a write may nest, as in Redis.
pub const MAX_DEPTH: usize = 127;
/// How many a loaded value may. Older versions of Redis let repeated writes nest without a limit.
pub const MAX_LOADED_DEPTH: usize = 512;

#[derive(Clone)]
pub struct Json(Box<Node>);

impl Json {
    /// Reads a client's text. With `floats`, the numbers in arrays are rounded to that type.
    pub fn parse(text: &[u8], floats: Option<ElementType>) -> Result<Self, ParseError> {
        parse::parse(text, floats, MAX_DEPTH).map(Self::new)
    }

    /// Reads the text of a value that was stored before, and so may nest deeper.
    ///
    /// With [`Value::to_exact_text`], and [`Editor::set_element_type`] for each array, a document
    /// is rebuilt without loss.
    pub fn from_saved_text(text: &[u8]) -> Result<Self, ParseError> {
        parse::parse(text, None, MAX_LOADED_DEPTH).map(Self::new)
    }

    pub fn root(&self) -> Value<'_> {
        self.0.value()
    }

    pub fn edit(&mut self) -> Editor<'_> {
        Editor::new(&mut self.0)
    }

    /// The memory that it takes. Finding that reads none of its content.
    pub fn byte_len(&self) -> usize {
        size_of::<Node>() + self.0.heap_bytes()
    }

    fn new(root: Node) -> Self {
        Self(Box::new(root))
    }
}

impl From<Number> for Json {
    /// JSON has no infinity or NaN, so those become null.
    fn from(number: Number) -> Self {
        Self::new(Node::number(number))
    }
}
