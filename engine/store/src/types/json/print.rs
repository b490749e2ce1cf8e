//! Values as JSON text, spelled as Redis spells them.

use super::location::Step;
use super::number::{ElementType, Number};
use super::view::{Content, Value};

/// What is put between the parts of a container. The default is nothing.
#[derive(Debug, Clone, Copy, Default)]
pub struct Style<'a> {
    pub indent: &'a [u8],
    pub newline: &'a [u8],
    /// After a member's name.
    pub space: &'a [u8],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the text is longer than its limit")]
pub struct TooLong;

/// Collects text. Only a style, or a list of values, can make that outgrow a document, so only
/// they are held to the limit, and one value of any size can be read.
pub struct Printer<'a> {
    out: Vec<u8>,
    style: Style<'a>,
    limit: usize,
    level: usize,
    /// Whether the floats of typed arrays are printed in full.
    is_exact: bool,
}

impl Value<'_> {
    pub fn to_text(self) -> Vec<u8> {
        self.printed(false)
    }

    /// Text whose numbers all read back as they are. [`Self::to_text`] shortens the floats of a
    /// typed array as far as its type allows.
    pub fn to_exact_text(self) -> Vec<u8> {
        self.printed(true)
    }

    fn printed(self, is_exact: bool) -> Vec<u8> {
        let mut printer = Printer { is_exact, ..Printer::new(Style::default(), usize::MAX) };
        printer.value(self).expect("there is no limit");
        printer.out
    }
}

impl<'a> Printer<'a> {
    pub fn new(style: Style<'a>, limit: usize) -> Self {
        Self { out: Vec::with_capacity(128), style, limit, level: 0, is_exact: false }
    }

    pub fn text(&self) -> &[u8] {
        &self.out
    }

    pub fn value(&mut self, value: Value<'_>) -> Result<(), TooLong> {
        match value.content() {
            Content::Null => self.out.extend_from_slice(b"null"),
            Content::Bool(true) => self.out.extend_from_slice(b"true"),
            Content::Bool(false) => self.out.extend_from_slice(b"false"),
            Content::Number(number) => self.number(number, None),
            Content::String(text) => self.string(text),
            Content::Array(_) => return self.container(*b"[]", value.children(), Self::child),
            Content::Object(_) => return self.container(*b"{}", value.children(), Self::child),
        }
        Ok(())
    }

    /// An array of `values`.
    pub fn list<'v>(&mut self, values: impl Iterator<Item = Value<'v>>) -> Result<(), TooLong> {
        self.container(*b"[]", values, |printer, value| {
            printer.check(0)?;
            printer.value(value)
        })
    }

    /// An object of `members`, whose values `print` prints.
    pub fn named<'n, T, E: From<TooLong>>(
        &mut self,
        members: impl Iterator<Item = (&'n [u8], T)>,
        mut print: impl FnMut(&mut Self, T) -> Result<(), E>,
    ) -> Result<(), E> {
        self.container(*b"{}", members, |printer, (name, value)| {
            printer.check(0)?;
            printer.name(name)?;
            print(printer, value)
        })
    }

    fn container<T, E: From<TooLong>>(
        &mut self,
        [open, close]: [u8; 2],
        children: impl Iterator<Item = T>,
        mut print: impl FnMut(&mut Self, T) -> Result<(), E>,
    ) -> Result<(), E> {
        self.out.push(open);
        self.level += 1;
        let mut is_empty = true;
        for child in children {
            if !is_empty {
                self.out.push(b',');
            }
            is_empty = false;
            self.begin_line()?;
            print(self, child)?;
        }
        self.level -= 1;
        if !is_empty {
            self.begin_line()?;
        }
        self.out.push(close);
        Ok(())
    }

    fn child(&mut self, (step, child): (Step<'_>, Value<'_>)) -> Result<(), TooLong> {
        if let Step::Name(name) = step {
            self.name(name)?;
        }
        if let Some(kind) = child.stored_as().filter(|_| !self.is_exact)
            && let Some(number) = child.as_number()
        {
            self.number(number, Some(kind));
            return Ok(());
        }
        self.value(child)
    }

    fn name(&mut self, name: &[u8]) -> Result<(), TooLong> {
        self.string(&String::from_utf8_lossy(name));
        self.out.push(b':');
        self.pad(self.style.space, 1)
    }

    fn string(&mut self, text: &str) {
        serde_json::to_writer(&mut self.out, text).expect("a vector takes all bytes");
    }

    /// `ryu` writes `1e16`, as Redis does, where `serde_json` writes `1e+16`.
    fn number(&mut self, number: Number, shortened_to: Option<ElementType>) {
        let mut integers = itoa::Buffer::new();
        let mut floats = ryu::Buffer::new();
        let text = match (number, shortened_to) {
            (Number::Int(number), _) => integers.format(number),
            (Number::Large(number), _) => integers.format(number),
            (Number::Float(number), Some(ElementType::F32)) => floats.format(number as f32),
            (Number::Float(number), Some(kind @ (ElementType::F16 | ElementType::Bf16))) => {
                floats.format(fewest_digits(number, kind))
            }
            (Number::Float(number), _) => floats.format(number),
        };
        self.out.extend_from_slice(text.as_bytes());
    }

    fn begin_line(&mut self) -> Result<(), TooLong> {
        self.pad(self.style.newline, 1)?;
        self.pad(self.style.indent, self.level)
    }

    #[inline]
    fn pad(&mut self, padding: &[u8], times: usize) -> Result<(), TooLong> {
        if !padding.is_empty() {
            self.check(padding.len() * times)?;
            (0..times).for_each(|_| self.out.extend_from_slice(padding));
        }
        Ok(())
    }

    fn check(&self, more: usize) -> Result<(), TooLong> {
        if self.out.len() + more > self.limit { Err(TooLong) } else { Ok(()) }
    }
}

/// The shortest decimal that rounds to `number` in a 16-bit type. A whole number stays as it is.
fn fewest_digits(number: f64, kind: ElementType) -> f64 {
    if number.fract() == 0.0 {
        return number;
    }
    let first_place = -(number.abs().log10().floor() as i32);
    let scales = (first_place..first_place + 5).map(|places| 10_f64.powi(places));
    let mut decimals = scales.map(|scale| (number * scale).round() / scale);
    decimals.find(|&decimal| kind.round(decimal) == number).unwrap_or(number)
}
