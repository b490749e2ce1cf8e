//! The labels of a series, and the conditions that select series by them.

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Label {
    pub name: Box<[u8]>,
    pub value: Box<[u8]>,
}

impl Label {
    pub fn new(name: &[u8], value: &[u8]) -> Self {
        Self { name: name.into(), value: value.into() }
    }
}

/// Asks that a series has a label, or that it has not.
#[derive(Debug, Clone)]
pub struct Matcher<'a> {
    name: &'a [u8],
    /// In order. `None` stands for any value.
    values: Option<Vec<&'a [u8]>>,
    is_wanted: bool,
}

impl<'a> Matcher<'a> {
    /// Reads `name=value`, `name=(one,other)` or `name=`, or the same with `!=`.
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let place = text.iter().position(|&byte| byte == b'=')?;
        let (name, is_equal) = match &text[..place] {
            [] | [b'!'] => return None,
            [name @ .., b'!'] => (name, false),
            name => (name, true),
        };
        let mut values = match &text[place + 1..] {
            // A missing label is equal to nothing.
            [] => return Some(Self { name, values: None, is_wanted: !is_equal }),
            b"()" => Vec::new(),
            [b'(', list @ .., b')'] => list.split(|&byte| byte == b',').collect(),
            [b'(', ..] => return None,
            value => vec![value],
        };
        values.sort_unstable();
        values.dedup();
        let is_valid = values.iter().all(|value| !value.is_empty());
        is_valid.then_some(Self { name, values: Some(values), is_wanted: is_equal })
    }

    /// The label, and the values of which a series must have one, if that is what it asks.
    pub fn required(&self) -> Option<(&'a [u8], &[&'a [u8]])> {
        Some((self.name, self.values.as_deref().filter(|_| self.is_wanted)?))
    }

    pub fn matches(&self, labels: &[Label]) -> bool {
        let is_listed = |value: &[u8]| {
            self.values.as_ref().is_none_or(|values| values.binary_search(&value).is_ok())
        };
        let has_it =
            labels.iter().any(|label| *label.name == *self.name && is_listed(&label.value));
        has_it == self.is_wanted
    }
}
