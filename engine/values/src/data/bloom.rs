//! Bloom filters.

use std::io::{self, Write};

use amber_store::types::bloom::{Bloom, Chain, Layer, Shape};
use serde::{Deserialize, Serialize};

use super::float::Float;
use super::{Built, Data, Rows, invalid, write_form};
use crate::json::model::{Bytes, Hex};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a Bloom filter as `export` writes it")]
struct BloomData<'a> {
    items: u64,
    options: u32,
    expansion: u32,
    #[serde(borrow)]
    layers: Vec<LayerForm<'a>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LayerForm<'a> {
    items: u64,
    capacity: u64,
    error_rate: f64,
    hashes: u32,
    bits_per_item: Float,
    bits: u64,
    power: u8,
    #[serde(borrow)]
    bitmap: Hex<'a>,
}

impl<'a> From<&'a Layer> for LayerForm<'a> {
    fn from(layer: &'a Layer) -> Self {
        let Shape { capacity, error_rate, hashes, bits_per_item, bits, power } = layer.shape;
        let bits_per_item = Float(bits_per_item);
        let bitmap = Hex(Bytes::of(&layer.bytes));
        Self {
            items: layer.items,
            capacity,
            error_rate,
            hashes,
            bits_per_item,
            bits,
            power,
            bitmap,
        }
    }
}

impl From<LayerForm<'_>> for Layer {
    fn from(form: LayerForm<'_>) -> Self {
        let LayerForm { items, capacity, error_rate, hashes, bits, power, .. } = form;
        let Float(bits_per_item) = form.bits_per_item;
        let shape = Shape { capacity, error_rate, hashes, bits_per_item, bits, power };
        Self { shape, items, bytes: form.bitmap.into() }
    }
}

pub fn build(json: &str) -> Built {
    let BloomData { items, options, expansion, layers } = serde_json::from_str(json)?;
    let layers = layers.into_iter().map(Layer::from).collect();
    Bloom::from_parts(Chain { layers, items, options, expansion }).map(Into::into).map_err(|_| {
        invalid(
            "a Bloom filter needs the bit 4 in `options`, and layers that each have a capacity, \
             hashes, an error rate between 0 and 1, and a `bitmap` with all of their `bits`",
        )
    })
}

impl Data for Bloom {
    fn elements(&self) -> u64 {
        self.items()
    }

    fn rows(&self, rows: &mut Rows<'_>) -> io::Result<()> {
        rows.parameter("items", self.items())?;
        rows.parameter("capacity", self.capacity())?;
        rows.parameter("expansion", self.expansion().unwrap_or(0))?;
        self.parts().layers.iter().enumerate().try_for_each(|(number, layer)| {
            let Shape { capacity, error_rate, .. } = layer.shape;
            let fill = format!(
                "{} of {capacity} items at an error rate of {}",
                layer.items,
                Float(error_rate)
            );
            rows.item("layer", number.to_string().as_bytes(), fill)
        })
    }

    fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let Chain { items, options, expansion, ref layers } = *self.parts();
        let layers = layers.iter().map(LayerForm::from).collect();
        write_form(out, &BloomData { items, options, expansion, layers })
    }
}
