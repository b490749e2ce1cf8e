//! Compressing points into centroids, which may be the heavier the nearer they are to the median.

use std::f64::consts::TAU;

use super::TDigestParts;

/// So many values, with this mean.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Centroid {
    pub mean: f64,
    pub weight: f64,
}

impl Centroid {
    pub(super) fn is_sound(&self) -> bool {
        self.mean.is_finite() && self.weight >= 1.0 && self.weight.fract() == 0.0
    }

    /// `next` has no lower mean.
    fn absorb(&mut self, next: Self) {
        let weight = self.weight + next.weight;
        let moved = self.mean + (next.mean - self.mean) * next.weight / weight;
        let mean = if moved.is_finite() { moved } else { mean_of([*self, next].into_iter()) };
        // Rounding must not upset the order.
        *self = Self { mean: mean.clamp(self.mean, next.mean), weight };
    }
}

/// A digest's centroids, with its waiting points among them.
#[derive(Clone)]
pub(super) struct Compressed {
    pub(super) centroids: Vec<Centroid>,
    pub(super) compressions: u64,
}

impl Compressed {
    pub(super) fn of(parts: &TDigestParts) -> Self {
        let mut nodes = [&parts.centroids[..], &parts.waiting].concat();
        if parts.waiting.is_empty() || nodes.len() == 1 && nodes[0].weight == 1.0 {
            return Self { centroids: nodes, compressions: parts.compressions };
        }
        sort(&mut nodes);
        let total = weight_of(&nodes);
        let scale = parts.compression as f64 / (TAU * total * total.ln());
        let bound_at = |position: f64| position / total * (1.0 - position / total);
        let mut before = 0.0;
        nodes.dedup_by(|next, current| {
            let joint = current.weight + next.weight;
            let fits = joint * scale <= bound_at(before).min(bound_at(before + joint));
            if fits {
                current.absorb(*next);
            } else {
                before += current.weight;
            }
            fits
        });
        nodes.shrink_to_fit();
        Self { centroids: nodes, compressions: parts.compressions.saturating_add(1) }
    }
}

/// Equal means keep their order, so it makes no difference if a save has sorted the points before.
pub(super) fn sort(nodes: &mut [Centroid]) {
    // Adding zero makes the two zeros equal.
    nodes.sort_by(|left, right| (left.mean + 0.0).total_cmp(&(right.mean + 0.0)));
}

pub(super) fn weight_of(nodes: &[Centroid]) -> f64 {
    // The sum of no doubles would be -0.
    nodes.iter().fold(0.0, |sum, node| sum + node.weight)
}

/// The mean of all that `nodes` stand for, even if its sum is beyond a double.
pub(super) fn mean_of(nodes: impl Iterator<Item = Centroid> + Clone) -> f64 {
    let weight: f64 = nodes.clone().map(|node| node.weight).sum();
    let sum = nodes.clone().fold(0.0, |sum, node| sum + node.mean * node.weight);
    if sum.is_finite() {
        return sum / weight;
    }
    nodes.map(|node| node.mean * (node.weight / weight)).sum::<f64>().clamp(f64::MIN, f64::MAX)
}
