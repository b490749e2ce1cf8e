//! t-digests.

use std::io::{self, Write};

use amber_store::types::t_digest::{Centroid, TDigest, TDigestParts};
use serde::{Deserialize, Serialize};

use super::float::Float;
use super::{Built, Data, Rows, invalid, write_form};
use crate::Digest;

const SHOWN_QUANTILES: [f64; 5] = [0.25, 0.5, 0.75, 0.95, 0.99];

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `compression` and `centroids`")]
struct TDigestData {
    compression: u64,
    min: Option<f64>,
    max: Option<f64>,
    /// Means and weights.
    centroids: Vec<(f64, f64)>,
    #[serde(default)]
    compressions: u64,
}

pub fn build(json: &str) -> Built {
    let TDigestData { compression, min, max, centroids, compressions } =
        serde_json::from_str(json)?;
    let mut centroids =
        Vec::from_iter(centroids.into_iter().map(|(mean, weight)| Centroid { mean, weight }));
    centroids.sort_by(|one, other| one.mean.partial_cmp(&other.mean).expect("JSON has no NaN"));
    let min = min.or(centroids.first().map(|lowest| lowest.mean)).unwrap_or(f64::MAX);
    let max = max.or(centroids.last().map(|highest| highest.mean)).unwrap_or(f64::MIN);
    let count = centroids.len() as u64;
    let parts =
        TDigestParts { compression, min, max, centroids, waiting: Vec::new(), compressions };
    let digest = TDigest::from_parts(parts).map_err(|_| {
        invalid(
            "a t-digest needs a `compression` of at least 1, a `min` that is not above its `max`, \
             and weights that are whole numbers above 0",
        )
    })?;
    // Redis loads the centroids into a block of that size.
    if count > digest.capacity() {
        let most = digest.capacity();
        return Err(invalid(format_args!("this `compression` allows {most} centroids. Raise it")));
    }
    Ok(digest.into())
}

/// With any points that wait among them.
fn centroids(digest: &TDigest) -> Vec<(f64, f64)> {
    let mut digest = digest.clone();
    digest.compress();
    digest.parts().centroids.iter().map(|centroid| (centroid.mean, centroid.weight)).collect()
}

impl Data for TDigest {
    /// Its observations.
    fn elements(&self) -> u64 {
        self.weight() as u64
    }

    fn rows(&self, rows: &mut Rows<'_>) -> io::Result<()> {
        rows.parameter("compression", self.parts().compression)?;
        rows.parameter("observations", self.weight())?;
        let Some(((min, max), distribution)) = self.range().zip(self.distribution()) else {
            return Ok(());
        };
        rows.parameter("min", Float(min))?;
        rows.parameter("max", Float(max))?;
        for share in SHOWN_QUANTILES {
            rows.item(
                "quantile",
                share.to_string().as_bytes(),
                Float(distribution.quantile(share)),
            )?;
        }
        centroids(self).into_iter().try_for_each(|(mean, weight)| {
            rows.item("centroid", Float(mean).to_string().as_bytes(), weight)
        })
    }

    fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let TDigestParts { compression, compressions, .. } = *self.parts();
        let (min, max) = self.range().unzip();
        write_form(
            out,
            &TDigestData { compression, min, max, centroids: centroids(self), compressions },
        )
    }

    /// Leaves out how often it was compressed.
    fn digest(&self, seed: Digest) -> Digest {
        let pairs = self.range().into_iter().chain(centroids(self));
        pairs.fold(seed.number(self.parts().compression), |all, (one, other)| {
            all.number(one.to_bits()).number(other.to_bits())
        })
    }
}
