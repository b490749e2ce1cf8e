//! Compaction rules as links between keys.
//!
//! A link holds while the source has a rule for the target, and the target names the source.
//! Nothing is told when a key goes or is replaced. Instead a read passes over a broken link, and the
//! source's next write drops it. That write's lookups log any expiry first, so a replay does the same.

use amber_store::Db;
use amber_store::types::time_series::{Buckets, Name, Rule, Sample, TimeSeries, Update, Updates};

use super::request::{parse_aggregators, parse_duration};
use super::{existing, found, natural, peek};
use crate::families::prelude::*;

pub(super) fn createrule(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (source, target) = (args[1], args[2]);
    if args.len() > 7 || !args[3].eq_ignore_ascii_case(b"AGGREGATION") {
        return Err(Error::arity(cx.command.name));
    }
    let [aggregator] = parse_aggregators(args[4])?[..] else {
        return Err(Error::fixed("ERR TSDB: CREATERULE requires exactly one aggregation type"));
    };
    let duration = parse_duration(args[5])?;
    let alignment = args.get(6).map_or(Some(0), |word| natural(word));
    let alignment = alignment.ok_or(Error::fixed("ERR TSDB: Couldn't parse alignTimestamp"))?;
    check_can_link(&mut cx.db, source, target)?;
    link(cx, source, Rule::new(target.into(), aggregator, Buckets { duration, alignment }))?;
    cx.changed(source, Class::MODULE, "ts.createrule:src");
    cx.also_changed(target, Class::MODULE, "ts.createrule:dest");
    cx.reply.ok();
    Ok(())
}

/// A target has one source, and is no source itself.
fn check_can_link(db: &mut Db<'_>, source: &[u8], target: &[u8]) -> Outcome {
    let refuse = |text| Err(Error::fixed(text));
    if source == target {
        return refuse("ERR TSDB: the source key and destination key should be different");
    }
    existing(db, source)?;
    if source_of(db, source).is_some() {
        return refuse("ERR TSDB: the source key already has a source rule");
    }
    existing(db, target)?;
    if !rules_of(db, target).is_empty() {
        return refuse("ERR TSDB: the destination key already has a dst rule");
    }
    if source_of(db, target).is_some() {
        return refuse("ERR TSDB: the destination key already has a src rule");
    }
    Ok(())
}

/// Also drops the ends of broken links that would make a chain if they held again.
pub(super) fn link(cx: &mut Context<'_>, source: &[u8], rule: Rule) -> Outcome {
    let target = found(cx.db.write_as::<TimeSeries>(&rule.target))?;
    target.unlink();
    target.set_source(Some(source.into()));
    let source = found(cx.db.write_as::<TimeSeries>(source))?;
    source.set_source(None);
    source.add_rule(rule);
    Ok(())
}

pub(super) fn deleterule(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (source, target) = (args[1], args[2]);
    existing(&mut cx.db, source)?;
    if source_of(&mut cx.db, target).as_deref() != Some(source) {
        return Err(Error::fixed("ERR TSDB: compaction rule does not exist"));
    }
    found(cx.db.write_as::<TimeSeries>(source))?.remove_rule(target);
    found(cx.db.write_as::<TimeSeries>(target))?.set_source(None);
    cx.changed(source, Class::MODULE, "ts.deleterule:src");
    cx.also_changed(target, Class::MODULE, "ts.deleterule:dest");
    cx.reply.ok();
    Ok(())
}

/// Must follow each change to the samples of a series that has rules.
pub(super) fn update_targets(cx: &mut Context<'_>, source: &[u8], mut updates: Updates) {
    for target in targets_named_by(&mut cx.db, source) {
        if names_source(&mut cx.db, &target, source) {
            // What `LATEST` shows of it has changed, even if it has not.
            cx.shared.tracking.key_changed(&target, Some(cx.session.id));
        } else {
            updates.retain(|(key, _)| *key != target);
            edit(&mut cx.db, source, |series| series.remove_rule(&target));
        }
    }
    for (target, update) in updates {
        if edit(&mut cx.db, &target, |series| series.apply(&update)) == Some(true) {
            match update {
                Update::Closed(_) => cx.also_changed(&target, Class::MODULE, "ts.add:dest"),
                Update::Revised(_) | Update::Deleted(_) => cx.changed_unannounced(&target),
            }
        }
    }
}

/// Must follow the renaming of any key. The other ends of a series's links learn its new name.
pub(in crate::families) fn follow_rename(cx: &mut Context<'_>, old: &[u8], new: &[u8]) {
    let Some(series) = peek(&mut cx.db, new) else { return };
    if let Some(source) = series.source().cloned() {
        if peek(&mut cx.db, &source).is_some_and(|series| series.rule_for(old).is_some()) {
            edit(&mut cx.db, &source, |series| series.retarget(old, new));
            cx.changed_unannounced(&source);
        } else {
            edit(&mut cx.db, new, |series| series.set_source(None));
        }
    }
    for target in targets_named_by(&mut cx.db, new) {
        if names_source(&mut cx.db, &target, old) {
            edit(&mut cx.db, &target, |series| series.set_source(Some(new.into())));
            cx.changed_unannounced(&target);
        } else {
            edit(&mut cx.db, new, |series| series.remove_rule(&target));
        }
    }
}

/// Those whose links hold.
pub(super) fn rules_of(db: &mut Db<'_>, source: &[u8]) -> Vec<Rule> {
    let mut rules = peek(db, source).map(|series| series.rules().to_vec()).unwrap_or_default();
    rules.retain(|rule| names_source(db, &rule.target, source));
    rules
}

/// If its link holds.
pub(super) fn source_of(db: &mut Db<'_>, target: &[u8]) -> Option<Name> {
    let source = peek(db, target)?.source()?.clone();
    peek(db, &source)?.rule_for(target)?;
    Some(source)
}

/// The bucket that a target's source is still filling.
pub(super) fn latest_of(db: &mut Db<'_>, target: &[u8]) -> Option<Sample> {
    let source = peek(db, target)?.source()?.clone();
    peek(db, &source)?.rule_for(target)?.latest()
}

fn targets_named_by(db: &mut Db<'_>, source: &[u8]) -> Vec<Name> {
    let rules = peek(db, source).map(TimeSeries::rules).unwrap_or_default();
    rules.iter().map(|rule| rule.target.clone()).collect()
}

fn names_source(db: &mut Db<'_>, target: &[u8], source: &[u8]) -> bool {
    peek(db, target).and_then(TimeSeries::source).is_some_and(|named| **named == *source)
}

fn edit<R>(db: &mut Db<'_>, key: &[u8], change: impl FnOnce(&mut TimeSeries) -> R) -> Option<R> {
    db.write_as(key).ok().flatten().map(change)
}
