//! The directives of RedisTimeSeries: what a new series gets unless its command says otherwise.

use amber_resp::parse_f64;
use amber_store::types::time_series::{DuplicatePolicy, Encoding, SeriesOptions};

use super::*;

pub(super) fn time_series() -> Vec<Directive> {
    macro_rules! default {
        ($name:literal, $syntax:expr, $field:ident) => {
            Directive::new($name, $syntax, |c| &mut c.engine.time_series.$field)
        };
    }
    vec![
        default!("ts-retention-policy", ANY_COUNT, retention).about(
            "The `RETENTION` of a new [time series](time-series.md), in milliseconds; 0 for none.",
        ),
        default!("ts-duplicate-policy", OneOf(DuplicatePolicy::ALL), duplicate_policy)
            .about("Its `DUPLICATE_POLICY`."),
        default!("ts-chunk-size-bytes", ChunkSize, chunk_size).about("Its `CHUNK_SIZE`."),
        default!("ts-ignore-max-time-diff", ANY_COUNT, ignored_time)
            .about("The first number of its `IGNORE`."),
        default!("ts-ignore-max-val-diff", Difference, ignored_difference)
            .about("The second number of its `IGNORE`."),
        default!("ts-compaction-policy", Parsed, compaction).about(
            "The rules of a series that its first sample makes, such as `max:1M:1d;avg:1h:30d`.",
        ),
        default!("ts-encoding", OneOf(Encoding::ALL), target_encoding)
            .about("The `ENCODING` of the targets of those rules."),
    ]
}

struct ChunkSize;

impl Syntax<usize> for ChunkSize {
    fn parse(&self, text: &[u8]) -> Result<usize, String> {
        let size = Some(ANY_SIZE.parse(text)?).filter(|&size| SeriesOptions::is_chunk_size(size));
        size.ok_or_else(|| "argument must be a multiple of 8 between 48 and 1048576".into())
    }

    fn show(&self, size: &usize) -> Vec<u8> {
        ANY_SIZE.show(size)
    }
}

struct Difference;

impl Syntax<f64> for Difference {
    fn parse(&self, text: &[u8]) -> Result<f64, String> {
        let difference = parse_f64(text).filter(|value| (0.0..=f64::MAX).contains(value));
        difference.ok_or_else(|| "argument must be a number of zero or more".into())
    }

    fn show(&self, difference: &f64) -> Vec<u8> {
        difference.to_string().into()
    }
}
