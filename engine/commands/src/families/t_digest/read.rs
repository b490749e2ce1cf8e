//! Questions to a digest. An empty one answers `nan`, or -2 for a rank.

use amber_resp::parse_i64;
use amber_store::types::t_digest::{Distribution, TDigest};

use super::{NOT_FOUND, error, number, unparsed};
use crate::families::prelude::*;
use crate::families::sketch::reply_facts;

pub(super) fn min(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let digest = cx.db.read_as::<TDigest>(args[1])?.ok_or(NOT_FOUND)?;
    cx.reply.double(digest.range().map_or(f64::NAN, |(min, _)| min));
    Ok(())
}

pub(super) fn max(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let digest = cx.db.read_as::<TDigest>(args[1])?.ok_or(NOT_FOUND)?;
    cx.reply.double(digest.range().map_or(f64::NAN, |(_, max)| max));
    Ok(())
}

pub(super) fn quantile(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let parse = |word: &[u8]| match number(word, "quantile")? {
        share @ 0.0..=1.0 => Ok(share),
        _ => Err(error("quantile should be in [0,1]")),
    };
    reply_doubles(cx, args, parse, |values, share| values.quantile(share))
}

pub(super) fn cdf(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    reply_doubles(cx, args, |word| number(word, "cdf"), |values, value| values.cdf(value))
}

pub(super) fn byrank(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    reply_doubles(cx, args, parse_rank, |values, rank| values.by_rank(rank))
}

pub(super) fn byrevrank(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    reply_doubles(cx, args, parse_rank, |values, rank| values.by_reverse_rank(rank))
}

pub(super) fn rank(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    reply_ranks(cx, args, |values, value| values.rank(value))
}

pub(super) fn revrank(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    reply_ranks(cx, args, |values, value| values.reverse_rank(value))
}

pub(super) fn trimmed_mean(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let digest = cx.db.read_as::<TDigest>(args[1])?.ok_or(NOT_FOUND)?;
    let low = number(args[2], "low_cut_percentile")?;
    let high = number(args[3], "high_cut_percentile")?;
    if ![low, high].iter().all(|cut| (0.0..=1.0).contains(cut)) {
        return Err(error("low_cut_percentile and high_cut_percentile should be in [0,1]"));
    }
    if low >= high {
        return Err(error("low_cut_percentile should be lower than high_cut_percentile"));
    }
    cx.reply.double(digest.distribution().map_or(f64::NAN, |all| all.trimmed_mean(low, high)));
    Ok(())
}

pub(super) fn info(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let digest = cx.db.read_as::<TDigest>(args[1])?.ok_or(NOT_FOUND)?;
    let progress = digest.progress();
    let facts = [
        ("Compression", digest.parts().compression),
        ("Capacity", digest.capacity()),
        ("Merged nodes", progress.centroids as u64),
        ("Unmerged nodes", progress.waiting as u64),
        ("Merged weight", (digest.weight() - progress.waiting_weight) as u64),
        ("Unmerged weight", progress.waiting_weight as u64),
        ("Observations", digest.weight() as u64),
        ("Total compressions", progress.compressions),
        ("Memory usage", digest.byte_len() as u64),
    ];
    reply_facts(cx.reply, &facts);
    Ok(())
}

fn parse_rank(word: &[u8]) -> Result<u64, Error> {
    let rank = parse_i64(word).ok_or_else(|| unparsed("rank"))?;
    rank.try_into().map_err(|_| error("rank needs to be non negative"))
}

fn reply_doubles<T>(
    cx: &mut Context<'_>,
    args: Args<'_>,
    parse: impl Fn(&[u8]) -> Result<T, Error>,
    answer: impl Fn(Distribution<'_>, T) -> f64,
) -> Outcome {
    for answer in ask(cx, args, parse, answer)? {
        cx.reply.double(answer.unwrap_or(f64::NAN));
    }
    Ok(())
}

fn reply_ranks(
    cx: &mut Context<'_>,
    args: Args<'_>,
    answer: impl Fn(Distribution<'_>, f64) -> i64,
) -> Outcome {
    for answer in ask(cx, args, |word| number(word, "value"), answer)? {
        cx.reply.int(answer.unwrap_or(-2));
    }
    Ok(())
}

/// Begins an array, and returns what is to go into it: `None` for each word if the digest is empty.
fn ask<T, A>(
    cx: &mut Context<'_>,
    args: Args<'_>,
    parse: impl Fn(&[u8]) -> Result<T, Error>,
    answer: impl Fn(Distribution<'_>, T) -> A,
) -> Result<Vec<Option<A>>, Error> {
    let digest = cx.db.read_as::<TDigest>(args[1])?.ok_or(NOT_FOUND)?;
    let questions = args[2..].iter().map(|word| parse(word)).collect::<Result<Vec<_>, _>>()?;
    let values = digest.distribution();
    cx.reply.array(questions.len());
    Ok(questions.into_iter().map(|question| Some(answer(values?, question))).collect())
}
