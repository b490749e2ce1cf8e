//! What `shutdown-on-sigint` and `shutdown-on-sigterm` set.

use std::fmt::{self, Display};
use std::str::FromStr;

use amber_commands::{SaveOnShutdown, Shutdown};

/// The options of `SHUTDOWN` that a signal stands for.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct OnSignal {
    pub(crate) how: Shutdown,
    /// Do not wait for replicas.
    pub(crate) now: bool,
}

impl FromStr for OnSignal {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut options = Self::default();
        for word in text.to_ascii_lowercase().split_ascii_whitespace() {
            match (word, options.how.save) {
                ("default", _) => {}
                ("now", _) => options.now = true,
                ("force", _) => options.how.force = true,
                ("save", SaveOnShutdown::Never) | ("nosave", SaveOnShutdown::Always) => {
                    return Err("shutdown options SAVE and NOSAVE can't be used simultaneously");
                }
                ("save", _) => options.how.save = SaveOnShutdown::Always,
                ("nosave", _) => options.how.save = SaveOnShutdown::Never,
                _ => {
                    return Err(
                        "argument(s) must be one of the following: default, save, nosave, now, force",
                    );
                }
            }
        }
        Ok(options)
    }
}

impl Display for OnSignal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = [
            ("save", self.how.save == SaveOnShutdown::Always),
            ("nosave", self.how.save == SaveOnShutdown::Never),
            ("now", self.now),
            ("force", self.how.force),
        ];
        let words: Vec<_> =
            options.iter().filter(|(_, is_on)| *is_on).map(|(word, _)| *word).collect();
        if words.is_empty() { f.write_str("default") } else { f.write_str(&words.join(" ")) }
    }
}
