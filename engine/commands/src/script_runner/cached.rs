//! Compiles and runs the scripts of `EVAL` and `SCRIPT LOAD`.

use amber_lua::{Invocation, ScriptKind, Sha};

use super::interpreter::with_interpreter;
use super::run;
use crate::Error;
use crate::args::Args;
use crate::context::Context;
use crate::error::Outcome;
use crate::scripts::{CacheLifetime, parse_script};

pub(crate) const NO_SUCH_SCRIPT: Error =
    Error::fixed("NOSCRIPT No matching script. Please use EVAL.");

/// Compiles and keeps a script, unless it is there already.
pub(crate) fn load(
    cx: &mut Context<'_>,
    source: &[u8],
    lifetime: CacheLifetime,
) -> Result<Sha, Error> {
    let sha = Sha::of(source);
    // A log may name any of its scripts again.
    let lifetime = if cx.is_replay() { CacheLifetime::UntilFlushed } else { lifetime };
    if cx.shared.scripts.cache.extend(&sha, lifetime) {
        return Ok(sha);
    }
    let (flags, code) = parse_script(source)?;
    with_interpreter(cx, ScriptKind::Script, |cx, lua| {
        let code = lua.compile_script(code).map_err(Error::new)?;
        let evicted = cx.shared.scripts.cache.insert(sha, source, code, flags, lifetime);
        cx.shared.stats.count_evicted_scripts(evicted.is_some().into());
        lua.release(evicted);
        Ok(sha)
    })
}

/// Runs a script that is in the cache on its keys and other arguments.
#[inline]
pub(crate) fn run(
    cx: &mut Context<'_>,
    sha: Sha,
    request: Args<'_>,
    inputs: [Args<'_>; 2],
) -> Outcome {
    let (code, flags) = cx.shared.scripts.cache.begin_run(&sha).ok_or(NO_SUCH_SCRIPT)?;
    let invocation = Invocation { kind: ScriptKind::Script, name: sha.as_bytes(), code, inputs };
    run::run(cx, invocation, flags, request)
}
