//! The directives of Bloom and cuckoo filters.

use amber_resp::parse_f64;
use amber_store::types::bloom::MAX_ERROR_RATE;

use super::*;

pub(super) fn sketches() -> Vec<Directive> {
    const EXPANSION: Integer = Integer(0..=32768);
    vec![
        Directive::new("bf-error-rate", ErrorRate, |c| &mut c.engine.bloom.error_rate)
            .about("The rate of false positives of a [Bloom filter](sketches.md) that names none."),
        Directive::new("bf-initial-size", Integer(1..=1 << 30), |c| &mut c.engine.bloom.capacity)
            .about("The capacity of a Bloom filter that names none."),
        Directive::new("bf-expansion-factor", EXPANSION, |c| &mut c.engine.bloom.expansion)
            .about("How many times larger each further layer of it is; 0 for no growth."),
        Directive::new("cf-initial-size", Integer(4..=1 << 30), |c| &mut c.engine.cuckoo.capacity)
            .about("The capacity of a cuckoo filter that names none."),
        Directive::new("cf-bucket-size", Integer(1..=255), |c| &mut c.engine.cuckoo.bucket_size)
            .about("How many items each of its buckets holds."),
        Directive::new("cf-max-iterations", Integer(1..=65535), |c| {
            &mut c.engine.cuckoo.max_iterations
        })
        .about("How many items an add may move before the filter counts as full."),
        Directive::new("cf-expansion-factor", EXPANSION, |c| &mut c.engine.cuckoo.expansion)
            .about("How many times larger each further table of it is; 0 for no growth."),
        Directive::new("cf-max-expansions", Integer(1..=65536), |c| {
            &mut c.engine.max_cuckoo_tables
        })
        .about("A cuckoo filter with this many tables refuses to add."),
    ]
}

struct ErrorRate;

impl Syntax<f64> for ErrorRate {
    fn parse(&self, text: &[u8]) -> Result<f64, String> {
        let rate = parse_f64(text).filter(|&rate| rate > 0.0 && rate < 1.0);
        Ok(rate.ok_or("argument must be above 0 and below 1")?.min(MAX_ERROR_RATE))
    }

    fn show(&self, rate: &f64) -> Vec<u8> {
        rate.to_string().into()
    }
}
