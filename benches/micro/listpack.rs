//! A listpack like that of a hash with 64 fields, whose values are numbers.

use amber_rdb::Element;
use amber_rdb::listpack::{Listpack, ListpackRef};
use divan::{Bencher, black_box};

const FIELDS: usize = 64;
const ELEMENTS: usize = 2 * FIELDS;

fn texts() -> Vec<String> {
    (0..FIELDS).flat_map(|field| [format!("field:{field}"), (field * 997).to_string()]).collect()
}

fn packed(texts: &[String]) -> Listpack {
    let mut listpack = Listpack::new();
    texts.iter().for_each(|text| listpack.push_back(Element::new(text.as_bytes())));
    listpack
}

#[divan::bench]
fn push(bencher: Bencher) {
    let texts = texts();
    bencher.counter(ELEMENTS).bench_local(|| packed(black_box(&texts)));
}

#[divan::bench]
fn validate(bencher: Bencher) {
    let listpack = packed(&texts());
    let bytes = listpack.view().as_bytes();
    bencher.counter(ELEMENTS).bench_local(|| ListpackRef::parse(black_box(bytes)).expect("intact"));
}

#[divan::bench]
fn iterate(bencher: Bencher) {
    let listpack = packed(&texts());
    bencher.counter(ELEMENTS).bench_local(|| listpack.iter().for_each(divan::black_box_drop));
}

#[divan::bench]
fn find_last_field(bencher: Bencher) {
    let texts = texts();
    let (listpack, last) = (packed(&texts), Element::new(texts[ELEMENTS - 2].as_bytes()));
    bencher.bench_local(|| listpack.view().find(black_box(last), 2).expect("it is there"));
}
