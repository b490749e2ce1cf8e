//! JSON documents. A line's `value` is the document itself.

use std::io::{self, Write};

use amber_store::types::json::{Content, ElementType, Json, Location, Number, Step, Value};
use serde::{Deserialize, Serialize};

use super::{Built, Data, Row, Rows, invalid, named, write_form};
use crate::Digest;

const TYPES: &[(&str, ElementType)] = &[
    ("i8", ElementType::I8),
    ("u8", ElementType::U8),
    ("i16", ElementType::I16),
    ("u16", ElementType::U16),
    ("i32", ElementType::I32),
    ("u32", ElementType::U32),
    ("i64", ElementType::I64),
    ("u64", ElementType::U64),
    ("f16", ElementType::F16),
    ("bf16", ElementType::Bf16),
    ("f32", ElementType::F32),
    ("f64", ElementType::F64),
];

/// The way to an array, and the type of its elements, where its text alone would give another.
#[derive(Serialize, Deserialize)]
#[serde(expecting = "[path, type]")]
pub struct ArrayType(Vec<PathStep>, Option<String>);

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a path is a list of names and indexes")]
enum PathStep {
    Index(usize),
    Name(String),
}

pub fn build(json: &str, array_types: &[ArrayType]) -> Built {
    let mut document = Json::from_saved_text(json.as_bytes()).map_err(invalid)?;
    for ArrayType(path, name) in array_types {
        let location = Location::from_iter(path.iter().map(|step| match step {
            PathStep::Index(index) => Step::Index(*index),
            PathStep::Name(name) => Step::Name(name.as_bytes()),
        }));
        let kind = name.as_deref().map(|name| named("an array's type", TYPES, name)).transpose()?;
        if !document.edit().set_element_type(&location, kind) {
            return Err(invalid(format_args!(
                "the document has no array at {} whose elements fit the type that `array_types` \
                 gives it. Remove that entry",
                String::from_utf8_lossy(&location.to_path())
            )));
        }
    }
    Ok(document.into())
}

fn name_of(kind: ElementType) -> String {
    let (name, _) = TYPES.iter().find(|(_, known)| *known == kind).expect("all types are listed");
    name.to_string()
}

impl Data for Json {
    /// The members or elements of its root, or 1.
    fn elements(&self) -> u64 {
        self.root().array_len().or(self.root().object_len()).unwrap_or(1) as u64
    }

    fn rows(&self, rows: &mut Rows<'_>) -> io::Result<()> {
        rows.add(Row { index: None, field: None, value: &self.root().to_text() })
    }

    fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        crate::json::Harmless(&mut *out).write_all(&self.root().to_text())?;
        writeln!(out)
    }

    fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let text = self.root().to_exact_text();
        out.write_all(&text)?;
        let mut array_types = Vec::new();
        if text.contains(&b'[') {
            let read_back = Json::from_saved_text(&text).map_err(io::Error::other)?;
            find_array_types(self.root(), read_back.root(), &mut Vec::new(), &mut array_types);
        }
        if array_types.is_empty() {
            return Ok(());
        }
        out.write_all(br#","array_types":"#)?;
        write_form(out, &array_types)
    }

    fn digest(&self, seed: Digest) -> Digest {
        digest(self.root(), seed)
    }

    fn bytes_in_redis(&self, block: &dyn Fn(u64) -> u64) -> Option<u64> {
        Some(block(8) + bytes_in_redis(self.root(), block))
    }
}

fn find_array_types<'a>(
    value: Value<'a>,
    read_back: Value<'_>,
    path: &mut Vec<Step<'a>>,
    found: &mut Vec<ArrayType>,
) {
    if value.element_type() != read_back.element_type() {
        let steps = path.iter().map(|step| match *step {
            Step::Index(index) => PathStep::Index(index),
            Step::Name(name) => PathStep::Name(String::from_utf8_lossy(name).into()),
        });
        found.push(ArrayType(steps.collect(), value.element_type().map(name_of)));
    } else if value.element_type().is_none() {
        for ((step, child), other) in value.children().zip(read_back.elements()) {
            path.push(step);
            find_array_types(child, other, path, found);
            path.pop();
        }
    }
}

/// Leaves out the order of members, and how arrays store their numbers.
fn digest(value: Value<'_>, seed: Digest) -> Digest {
    match value.content() {
        Content::Null => seed.number(0),
        Content::Bool(is_true) => seed.number(1).number(is_true.into()),
        Content::Number(Number::Int(number)) => seed.number(2).number(number.cast_unsigned()),
        Content::Number(Number::Large(number)) => seed.number(3).number(number),
        Content::Number(Number::Float(number)) => seed.number(4).number(number.to_bits()),
        Content::String(text) => seed.number(5).bytes(text.as_bytes()),
        Content::Array(_) => {
            value.elements().fold(seed.number(6), |all, item| all.number(digest(item, seed).0))
        }
        Content::Object(_) => {
            let members =
                value.children().map(|(step, child)| digest(child, seed).bytes(step.name()));
            seed.number(7).unordered(members)
        }
    }
}

/// Each value is a word, which points to a block unless it is a constant or a small integer. Names
/// are taken to be shared with other documents.
fn bytes_in_redis(value: Value<'_>, block: &dyn Fn(u64) -> u64) -> u64 {
    const HEADER: u64 = 8;
    let children = || value.elements().map(|child| bytes_in_redis(child, block)).sum::<u64>();
    match value.content() {
        Content::Null | Content::Bool(_) | Content::Array(0) | Content::Object(0) => 0,
        Content::Number(Number::Int(-128..384)) => 0,
        Content::Number(_) => block(16),
        Content::String(text) => block(HEADER + text.len() as u64) + 8,
        Content::Array(len) => match value.element_type() {
            Some(kind) => block(HEADER + (len * kind.width()) as u64),
            None => block(HEADER + 8 * len as u64) + children(),
        },
        // A name, a value and a share of the index.
        Content::Object(len) => block(HEADER + 21 * len as u64) + children(),
    }
}
