//! One row of the directive table.

use super::Config;
use super::syntax::Syntax;

pub(super) struct Directive {
    pub(super) name: &'static str,
    /// The name that older versions of Redis use, or Valkey.
    pub(super) alias: Option<&'static str>,
    pub(super) about: &'static str,
    pub(super) change: Change,
    pub(super) words: Words,
    pub(super) field: Box<dyn Field>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    AnyTime,
    /// `CONFIG SET` needs `enable-protected-configs`.
    Protected,
    AtStart,
}

/// How many words a line of a config file gives it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Words {
    One,
    Several,
    /// Several, and a later line adds to the earlier ones unless it is empty.
    Accumulated,
}

/// A place in the configuration, read and written as text.
pub(super) trait Field: Send + Sync {
    fn get(&self, config: &mut Config) -> Vec<u8>;

    /// The error is the cause, as Redis words it.
    fn set(&self, config: &mut Config, text: &[u8]) -> Result<(), String>;
}

struct Place<S, T>(S, fn(&mut Config) -> &mut T);

impl<S: Syntax<T>, T> Field for Place<S, T> {
    fn get(&self, config: &mut Config) -> Vec<u8> {
        self.0.show(self.1(config))
    }

    fn set(&self, config: &mut Config, text: &[u8]) -> Result<(), String> {
        *self.1(config) = self.0.parse(text)?;
        Ok(())
    }
}

/// Checks and remembers a value that nothing else reads.
struct Inert<S, T> {
    name: &'static str,
    syntax: S,
    default: T,
}

impl<S: Syntax<T>, T: Send + Sync> Field for Inert<S, T> {
    fn get(&self, config: &mut Config) -> Vec<u8> {
        config.inert.get(self.name).cloned().unwrap_or_else(|| self.syntax.show(&self.default))
    }

    fn set(&self, config: &mut Config, text: &[u8]) -> Result<(), String> {
        config.inert.insert(self.name, self.syntax.show(&self.syntax.parse(text)?));
        Ok(())
    }
}

impl Directive {
    pub(super) fn new<T: 'static>(
        name: &'static str,
        syntax: impl Syntax<T>,
        place: fn(&mut Config) -> &mut T,
    ) -> Self {
        Self::of(name, Place(syntax, place))
    }

    /// One that tunes something of Redis's that does not exist here. Its text says so.
    pub(super) fn inert<T: Send + Sync + 'static>(
        name: &'static str,
        syntax: impl Syntax<T>,
        default: T,
    ) -> Self {
        Self::of(name, Inert { name, syntax, default })
    }

    /// One whose new value depends on more than its text.
    pub(super) fn of(name: &'static str, field: impl Field + 'static) -> Self {
        let field = Box::new(field);
        Self { name, alias: None, about: "", change: Change::AnyTime, words: Words::One, field }
    }

    pub(super) fn about(self, about: &'static str) -> Self {
        Self { about, ..self }
    }

    pub(super) fn alias(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), ..self }
    }

    pub(super) fn at_start(self) -> Self {
        Self { change: Change::AtStart, ..self }
    }

    pub(super) fn protected(self) -> Self {
        Self { change: Change::Protected, ..self }
    }

    pub(super) fn words(self, words: Words) -> Self {
        Self { words, ..self }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name).chain(self.alias)
    }
}
