use fastrand::Rng;
use serde_json::{Value as Model, json};

use super::*;
use crate::compaction::Compact;

/// Its containers and strings are often just under or just over the size that is packed.
fn random_model(rng: &mut Rng, depth: usize) -> Model {
    let len = if rng.u8(..6) == 0 { rng.usize(30..90) } else { rng.usize(..5) };
    match rng.u8(..if depth == 0 { 6 } else { 11 }) {
        0 => Model::Null,
        1 => rng.bool().into(),
        2 => (rng.i64(..) >> rng.u32(..64)).into(),
        3 => (f64::from(rng.i16(..)) / 8.0).into(),
        4 => rng.f64().into(),
        5 => "é\"".repeat(if rng.u8(..20) == 0 { rng.usize(300..400) } else { len / 4 }).into(),
        6 => (0..len * 8).map(|_| rng.i16(..) >> rng.u32(..16)).collect(),
        7 | 8 => (0..len).map(|_| random_model(rng, depth - 1)).collect(),
        _ => (0..len).map(|_| (random_name(rng), random_model(rng, depth - 1))).collect(),
    }
}

fn random_name(rng: &mut Rng) -> String {
    format!("{}{}", "long".repeat(rng.usize(..2) * 6), rng.u8(..60))
}

fn json_of(model: &Model) -> Json {
    Json::parse(model.to_string().as_bytes(), None).unwrap()
}

fn random_place<'a>(rng: &mut Rng, json: &Json, model: &'a mut Model) -> (Location, &'a mut Model) {
    let mut steps = Vec::new();
    let mut value = json.root();
    while let Some((step, child)) = rng.choice(value.children()).filter(|_| rng.u8(..3) > 0) {
        steps.push(step);
        value = child;
    }
    let place = steps.iter().fold(model, |model, step| match *step {
        Step::Index(index) => &mut model[index],
        Step::Name(name) => &mut model[str::from_utf8(name).unwrap()],
    });
    (steps.into_iter().collect(), place)
}

fn merge_model(model: &mut Model, patch: &Model) {
    let Model::Object(members) = patch else { return *model = patch.clone() };
    if !model.is_object() {
        *model = json!({});
    }
    for (name, part) in members {
        match part {
            Model::Null => drop(model.as_object_mut().unwrap().remove(name)),
            _ => merge_model(&mut model[name], part),
        }
    }
}

fn change_both(rng: &mut Rng, json: &mut Json, model: &mut Model) {
    let (location, place) = random_place(rng, json, model);
    let below = |step| location.steps().chain([step]).collect::<Location>();
    let new = random_model(rng, 1);
    let mut editor = json.edit();
    match (rng.u8(..5), place) {
        (0 | 1, Model::Array(items)) => {
            let index = rng.usize(..=items.len());
            items.insert(index, new.clone());
            assert_eq!(editor.insert(&location, index, &[json_of(&new)]), Some(items.len()));
        }
        (2, Model::Array(items)) if !items.is_empty() => {
            let index = rng.usize(..items.len());
            let popped = editor.pop(&location, index).unwrap();
            assert!(popped.root() == json_of(&items.remove(index)).root());
        }
        (3, Model::Array(items)) => {
            let gone: Vec<_> = (0..items.len()).rev().filter(|_| rng.u8(..3) == 0).collect();
            gone.iter().for_each(|&index| drop(items.remove(index)));
            let locations: Vec<_> = gone.iter().map(|&index| below(Step::Index(index))).collect();
            assert_eq!(editor.remove(&locations), gone.len());
        }
        (_, Model::Array(items)) => {
            let kept = rng.usize(..4).min(items.len() / 2)..items.len() - items.len() / 4;
            *items = items[kept.clone()].to_vec();
            assert_eq!(editor.trim(&location, kept), Some(items.len()));
        }
        (0 | 1, Model::Object(members)) => {
            let name = random_name(rng);
            let is_added = editor.add_member(&below(Step::Name(name.as_bytes())), json_of(&new));
            assert_eq!(is_added, !members.contains_key(&name));
            members.entry(name).or_insert(new);
        }
        (2, Model::Object(members)) => {
            let gone: Vec<_> = members.keys().filter(|_| rng.bool()).cloned().collect();
            members.retain(|name, _| !gone.contains(name));
            let places = gone.iter().map(|name| below(Step::Name(name.as_bytes())));
            assert_eq!(editor.remove(&places.collect::<Vec<_>>()), gone.len());
        }
        (0..3, Model::String(text)) => {
            let more = "x".repeat(rng.usize(..600));
            text.push_str(&more);
            assert_eq!(editor.append_text(&location, &more), Some(text.len()));
        }
        (3, place) => {
            merge_model(place, &new);
            assert!(editor.merge(&location, json_of(&new).root()));
        }
        (_, place) => {
            assert!(editor.replace(&location, json_of(&new)));
            *place = new;
        }
    }
}

/// Checks what each container has counted, and that each member is found by its name.
fn assert_sound(node: &Node) {
    let (own, children): (usize, Vec<&Node>) = match node {
        Node::Packed(bytes) => return assert!(bytes.len() <= 1024),
        Node::Array(array) => match &**array {
            array::Array::Plain { items, held } => {
                assert_eq!(*held, items.iter().map(Node::heap_bytes).sum::<usize>());
                (0, items.iter().collect())
            }
            array::Array::Typed(_) => (0, Vec::new()),
        },
        Node::Object(object) => {
            let members = object.members();
            assert!(
                members.iter().all(|(name, node)| std::ptr::eq(object.get(name).unwrap(), node))
            );
            (size_of_val(members), members.iter().map(|(_, node)| node).collect())
        }
        Node::Text(text) => (text.len(), Vec::new()),
    };
    let mut saved = Vec::new();
    node.value().write_cbor(&mut saved);
    assert!(saved.len() > 1024, "a small value is packed");
    assert!(
        node.heap_bytes() >= own + children.iter().map(|node| node.heap_bytes()).sum::<usize>()
    );
    children.into_iter().for_each(assert_sound);
}

fn copy_element_types<'a>(from: Value<'a>, trail: &mut Vec<Step<'a>>, to: &mut Editor<'_>) {
    if from.array_len().is_some() {
        assert!(to.set_element_type(&trail.iter().copied().collect(), from.element_type()));
    }
    for (step, child) in from.children() {
        trail.push(step);
        copy_element_types(child, trail, to);
        trail.pop();
    }
}

#[test]
fn changes_agree_with_a_plain_tree_and_survive_every_form() {
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let mut model = json!({"a": random_model(&mut rng, 2), "b": [random_model(&mut rng, 2)]});
        let mut json = json_of(&model);
        for _ in 0..40 {
            change_both(&mut rng, &mut json, &mut model);
            assert_sound(&json.0);
        }
        let saved = json.to_cbor().into_owned();
        let steps = std::iter::successors(Some(0), |&cursor| json.compact(cursor));
        assert!(steps.take(saved.len() + 2).count() <= saved.len() + 1, "compaction ends");
        assert_sound(&json.clone().0);
        assert_eq!(json.to_cbor(), saved);
        assert_eq!(Json::from_cbor(&saved).unwrap().to_cbor(), saved);

        let text = json.root().to_exact_text();
        assert_eq!(serde_json::from_slice::<Model>(&text).unwrap(), model, "seed {seed}");
        let mut rebuilt = Json::from_saved_text(&text).unwrap();
        copy_element_types(json.root(), &mut Vec::new(), &mut rebuilt.edit());
        assert_eq!(rebuilt.to_cbor(), saved);
    }
}

#[test]
fn a_spoiled_value_is_refused_or_can_be_used() {
    let mut loaded = 0;
    for seed in 0..1500 {
        let mut rng = Rng::with_seed(seed);
        let model = json!([random_model(&mut rng, 1), [0.5, 1.5], {"a": [1, 300]}]);
        let mut bytes = json_of(&model).to_cbor().into_owned();
        for _ in 0..rng.usize(1..3) {
            let position = rng.usize(..bytes.len());
            bytes[position] = rng.u8(..);
        }
        let Some(mut json) = Json::from_cbor(&bytes) else { continue };
        loaded += 1;
        let mut model = serde_json::from_slice(&json.root().to_exact_text()).unwrap();
        change_both(&mut rng, &mut json, &mut model);
        assert_sound(&json.0);
        assert_eq!(
            Json::from_cbor(&json.to_cbor()).unwrap().root().to_text(),
            json.root().to_text()
        );
    }
    assert!(loaded > 100, "{loaded}");
}

#[test]
fn an_array_takes_the_narrowest_type_that_its_history_allows() {
    use ElementType::*;
    let cases = [
        ("[1,-2]", Some(I8)),
        ("[200,0]", Some(U8)),
        ("[0,200]", Some(I16)),
        ("[200,40000]", Some(U16)),
        ("[40000,-1]", Some(I32)),
        ("[4000000000,-1]", Some(I64)),
        ("[18446744073709551615,1]", Some(U64)),
        ("[1,18446744073709551615]", None),
        ("[0.5,-2.0]", Some(F16)),
        ("[65536.0,0.5]", Some(Bf16)),
        ("[0.5,65536.0]", Some(F32)),
        ("[0.5,0.1]", Some(F64)),
        ("[1,2.5]", None),
        ("[]", None),
    ];
    for (text, kind) in cases {
        let json = Json::parse(text.as_bytes(), None).unwrap();
        assert_eq!((json.root().element_type(), json.root().to_text()), (kind, text.into()));
    }
}

#[test]
fn the_largest_values_and_paths_fit_a_small_stack() {
    let nested = |depth| [vec![0x81; depth], vec![0x01]].concat();
    assert!(Json::from_cbor(&nested(MAX_LOADED_DEPTH + 1)).is_none());
    assert!(Json::from_saved_text(&[b'['; 100_000]).is_err());
    let work = move || {
        let level = format!(r#"{{"pad":"{}","a":"#, "x".repeat(1024));
        let text = level.repeat(MAX_LOADED_DEPTH) + "1" + &"}".repeat(MAX_LOADED_DEPTH);
        let mut json = Json::from_saved_text(text.as_bytes()).unwrap();
        assert!(Json::from_cbor(&json.to_cbor()).unwrap().root() == json.clone().root());
        assert_eq!(json.root().to_text(), text.as_bytes());

        let mut searcher = Searcher::new(true);
        let innermost = searcher.parse(b"$..[?(@ == 1)]").unwrap();
        let (location, _) = searcher.locate(&innermost, &json).unwrap().remove(0);
        assert!(!json.edit().replace(&location, json_of(&json!([]))));
        assert!(json.edit().replace(&location, json_of(&json!(2))));
        let restart = format!("[?false || true && 0 < 1 + 1 * ${}", "[0]".repeat(9));
        let path = format!("${}{}", restart.repeat(63), "]".repeat(63));
        let path = searcher.parse(path.as_bytes()).unwrap();
        let arrays = Json::from_cbor(&nested(20)).unwrap();
        assert!(searcher.select(&path, &arrays, Wanted::All).unwrap().is_empty());
    };
    std::thread::Builder::new().stack_size(1536 << 10).spawn(work).unwrap().join().unwrap();
}
