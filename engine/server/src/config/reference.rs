//! The directive table as text for people.

use bstr::ByteSlice;

use super::directive::Directive;
use super::{Config, table};

pub(super) fn default_of(directive: &Directive) -> String {
    match directive.field.get(&mut Config::default()).to_str_lossy().as_ref() {
        "" => "\"\"".into(),
        value => value.into(),
    }
}

/// For `--help`: each directive with its default and purpose.
pub(crate) fn summary() -> String {
    let entry = |directive: &Directive| {
        format!("  --{} {}\n      {}", directive.name, default_of(directive), directive.about)
    };
    let directives = table::SECTIONS.iter().flat_map(|(_, directives)| directives);
    let entries = directives.map(entry).collect::<Vec<_>>().join("\n");
    format!(
        "{entries}\n\nRedis's other directives are accepted, and named in the log as having no effect."
    )
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::{env, fs};

    use super::super::directive::Change;
    use super::*;

    const MARK: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo test -p amberkv -->\n";

    fn markdown() -> String {
        let mut text = String::new();
        for (title, directives) in table::SECTIONS.iter() {
            text += &format!("\n## {title}\n\n| Directive | Default | `CONFIG SET` | Meaning |\n");
            text += "|---|---|---|---|\n";
            for directive in directives {
                let names = directive.names().collect::<Vec<_>>().join("`, `");
                let change = match directive.change {
                    Change::AnyTime => "yes",
                    Change::Protected => "protected",
                    Change::AtStart => "no",
                };
                let (default, about) = (default_of(directive), directive.about);
                text += &format!("| `{names}` | `{default}` | {change} | {about} |\n");
            }
        }
        text += "\n## Accepted, with no effect\n\n| Directives | Why |\n|---|---|\n";
        for group in table::INERT.chunk_by(|one, next| one.about == next.about) {
            let names: Vec<_> = group.iter().flat_map(Directive::names).collect();
            text += &format!("| `{}` | {} |\n", names.join("`, `"), group[0].about);
        }
        text
    }

    #[test]
    fn no_name_is_in_the_table_twice() {
        let mut seen = HashSet::new();
        for name in table::all().flat_map(Directive::names) {
            assert!(seen.insert(name), "{name}");
        }
    }

    #[test]
    fn the_docs_list_every_directive() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/configuration.md");
        let page = fs::read_to_string(path).unwrap();
        let (introduction, reference) = page.split_once(MARK).unwrap();
        if env::var_os("UPDATE_DOCS").is_some() {
            fs::write(path, [introduction, MARK, &markdown()].concat()).unwrap();
        } else {
            assert!(reference == markdown(), "run: UPDATE_DOCS=1 cargo test -p amberkv");
        }
    }

    #[test]
    fn every_default_reads_back_and_is_explained() {
        for directive in table::all().filter(|directive| directive.name != "dir") {
            let mut config = Config::default();
            let default = directive.field.get(&mut config);
            assert_eq!(directive.field.set(&mut config, &default), Ok(()), "{}", directive.name);
            assert_eq!(directive.field.get(&mut config), default, "{}", directive.name);
            assert!(directive.about.ends_with('.'), "{}", directive.name);
        }
    }
}
