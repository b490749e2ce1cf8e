//! `loadmodule`. No code is ever loaded: the file's name tells which of Redis's modules is meant.

use amber_rdb::support::Module;
use bstr::ByteSlice;

use super::directive::Directive;
use super::table;

pub(super) const SEARCH_IS_MISSING: &str = "Search is not built in: its FT.* commands are missing, \
    and its `loadmodule` line and `search-*` directives have no effect. The indexes of a dump are \
    carried, but not used (see docs/data-types.md)";

/// Each module, with the names under which its releases have shipped it.
const FILE_NAMES: [(Module, &[&str]); 4] = [
    (Module::Bloom, &["redisbloom", "rebloom"]),
    (Module::Json, &["rejson", "redisjson"]),
    (Module::TimeSeries, &["redistimeseries"]),
    (Module::Search, &["redisearch"]),
];

pub(super) fn is_search_directive(name: &str) -> bool {
    name.starts_with("search-")
}

/// Another module may guard the server or change its commands, so it is not passed over.
pub(super) fn module_at(path: &[u8]) -> Result<Module, String> {
    let file = path.rsplit_str("/").next().unwrap_or_default().to_ascii_lowercase();
    let stem = file.strip_prefix(b"lib").unwrap_or(&file);
    let is_named = |names: &[&str]| names.iter().any(|name| stem.starts_with_str(name));
    let found = FILE_NAMES.into_iter().find(|(_, names)| is_named(names));
    found.map(|(module, _)| module).ok_or_else(|| {
        format!(
            "{:?} is not built in, and no module can be loaded. Remove the line if you can do \
             without its commands. Its data is kept as it is (see docs/data-types.md)",
            file.as_bstr()
        )
    })
}

/// The directives that a module's arguments stand for, as `ERROR_RATE` does for `bf-error-rate`,
/// each with its value. An error repeats no word, as one may be a password.
pub(super) fn settings_of(
    module: Module,
    arguments: &[Vec<u8>],
) -> Result<Vec<(&'static Directive, &[u8])>, String> {
    let prefixes: &[&str] = match module {
        Module::Bloom => &["bf-", "cf-"],
        Module::TimeSeries => &["ts-"],
        _ => return Ok(Vec::new()),
    };
    let (pairs, []) = arguments.as_chunks() else {
        return Err("the module's arguments must be pairs of a name and a value".into());
    };
    let mut settings = Vec::new();
    for (place, [name, value]) in pairs.iter().enumerate() {
        let name = name.to_str_lossy().to_ascii_lowercase().replace('_', "-");
        let name = match name.as_str() {
            // For the module's own connections between the nodes of a cluster.
            "oss-global-password" => continue,
            "chunk-type" => "encoding",
            name => name,
        };
        let has_prefix = prefixes.iter().any(|prefix| name.starts_with(prefix));
        let prefix = if has_prefix { "" } else { prefixes[0] };
        let directive = table::find(&format!("{prefix}{name}")).ok_or_else(|| {
            format!("argument {} is no setting of {}; remove it", 2 * place + 1, module.name())
        })?;
        settings.push((directive, value.as_slice()));
    }
    Ok(settings)
}
