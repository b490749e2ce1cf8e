//! Values as the protocol's own types, instead of as JSON text.

use amber_resp::Reply;
use amber_store::types::json::{Content, Number, Printer, Step, Style, Value};

use crate::families::prelude::*;

/// What the option `FORMAT` asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Text,
    /// Null, booleans and numbers as such, and the rest as text.
    Scalars,
    Expanded,
}

impl Format {
    pub(super) const NEEDS_RESP3: Error =
        Error::fixed("ERR FORMAT argument is not supported on RESP2");

    /// `text` is the command's word for [`Self::Text`].
    pub(super) fn named(word: &[u8], text: &[u8]) -> Result<Self, Error> {
        match Keyword::new(word).as_bytes() {
            b"EXPAND" => Ok(Self::Expanded),
            b"EXPAND1" => Ok(Self::Scalars),
            word if word == text => Ok(Self::Text),
            _ => Err(Error::fixed("ERR wrong reply format")),
        }
    }

    /// `limit` is that of a [`Printer`].
    pub(super) fn reply(
        self,
        reply: &mut Reply,
        value: Value<'_>,
        style: Style<'_>,
        limit: usize,
    ) -> Outcome {
        let is_text = match value.content() {
            Content::String(_) | Content::Array(_) | Content::Object(_) => self != Self::Expanded,
            _ => self == Self::Text,
        };
        if is_text {
            let mut printer = Printer::new(style, limit);
            printer.value(value)?;
            reply.bulk(printer.text());
        } else {
            expanded(reply, value);
        }
        Ok(())
    }
}

pub(super) fn number(reply: &mut Reply, number: Number) {
    match number {
        Number::Int(number) => reply.int(number),
        _ => reply.double(number.as_f64()),
    }
}

fn expanded(reply: &mut Reply, value: Value<'_>) {
    match value.content() {
        Content::Null => reply.null(),
        Content::Bool(value) => reply.bool(value),
        Content::Number(value) => number(reply, value),
        Content::String(text) => reply.bulk(text),
        Content::Array(len) => reply.array(len),
        Content::Object(len) => reply.map(len),
    }
    children(reply, value, expanded);
}

/// The form of `JSON.RESP`, in which a container is an array that begins with its bracket.
pub(super) fn bracketed(reply: &mut Reply, value: Value<'_>) {
    match value.content() {
        Content::Bool(value) => reply.simple(if value { "true" } else { "false" }),
        Content::Array(len) => {
            reply.array(1 + len);
            reply.simple("[");
        }
        Content::Object(len) => {
            reply.array(1 + 2 * len);
            reply.simple("{");
        }
        _ => expanded(reply, value),
    }
    children(reply, value, bracketed);
}

fn children(reply: &mut Reply, value: Value<'_>, write: fn(&mut Reply, Value<'_>)) {
    for (step, child) in value.children() {
        if let Step::Name(name) = step {
            reply.bulk(name);
        }
        write(reply, child);
    }
}
