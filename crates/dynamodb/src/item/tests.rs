//! Seeded cases for the stored form, its texts and its keys.

use bigdecimal::BigDecimal;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::*;
use crate::table::push_part;

fn random_number(rng: &mut StdRng) -> String {
    let digits: String =
        (0..rng.random_range(1..=38)).map(|_| *['0', '1', '5', '9'].choose(rng).unwrap()).collect();
    let (whole, fraction) = digits.split_at(rng.random_range(0..=digits.len()));
    let reach = *[1, 3, 85].choose(rng).unwrap();
    format!(
        "{}{whole}.{fraction}E{}",
        ["", "-", "+"].choose(rng).unwrap(),
        rng.random_range(-reach..=reach)
    )
}

fn random_text(rng: &mut StdRng) -> String {
    let letters = ['\0', '\n', '"', '\\', '\'', 'a', 'b', '}', 'é', '\u{ff5e}', '🏠'];
    (0..rng.random_range(1..5)).map(|_| letters.choose(rng).unwrap()).collect()
}

fn random_scalar(rng: &mut StdRng, kind: Kind) -> Attribute {
    match kind {
        Kind::Number => Attribute::number(&random_number(rng)).unwrap(),
        Kind::String => Attribute::string(&random_text(rng)),
        _ => {
            let bytes: Vec<u8> =
                (0..rng.random_range(1..4)).map(|_| *[0, 1, 0xff].choose(rng).unwrap()).collect();
            Value::new(Kind::Binary, &bytes).owned()
        }
    }
}

fn random_entries(rng: &mut StdRng, depth: usize) -> Vec<(String, Attribute)> {
    (0..rng.random_range(0..5)).map(|_| (random_text(rng), random_value(rng, depth))).collect()
}

fn random_value(rng: &mut StdRng, depth: usize) -> Attribute {
    match KINDS.choose(rng).unwrap().0 {
        Kind::Map if depth > 0 => Attribute::map(random_entries(rng, depth - 1)).unwrap(),
        Kind::List if depth > 0 => {
            Attribute::list(random_entries(rng, depth - 1).iter().map(|it| it.1.value()))
        }
        Kind::Bool => Attribute::bool(rng.random()),
        kind if kind.is_scalar() => random_scalar(rng, kind),
        kind if let Some(member) = kind.member() => {
            let [a, b] =
                [(); 2].map(|()| Attribute::set(kind, &[random_scalar(rng, member)]).unwrap());
            Attribute::union(a.value(), b.value())
        }
        _ => Attribute::null(),
    }
}

#[test]
fn an_item_comes_back_the_same_from_json_and_from_ion() {
    let mut rng = StdRng::seed_from_u64(1);
    for _ in 0..1000 {
        let item = Item::of(random_entries(&mut rng, 3)).unwrap();
        let (mut json, mut text) = (Vec::new(), b"$ion_1_0 {Item:".to_vec());
        item.value().write_untyped(&mut json);
        assert_eq!(Item::from_json(serde_json::from_slice(&json).unwrap()).unwrap(), item);
        ion::write(item.value(), &mut text);
        text.push(b'}');
        assert_eq!(ion::read_item(&text).unwrap(), item);
        assert!(ion::read_item(&text[..rng.random_range(0..text.len())]).is_err());
    }
}

#[test]
fn numbers_keep_their_value_and_their_order() {
    let mut rng = StdRng::seed_from_u64(2);
    for _ in 0..3000 {
        let given = [(); 2].map(|()| random_number(&mut rng));
        let [a, b] = given.clone().map(|text| number::canonical(&text).unwrap());
        let [exact_a, exact_b] = given.map(|text| text.parse::<BigDecimal>().unwrap());
        assert_eq!(a.parse::<BigDecimal>().unwrap(), exact_a);
        assert_eq!(number::compare(a.as_bytes(), b.as_bytes()), exact_a.cmp(&exact_b), "{a} {b}");
        assert_eq!(a == b, exact_a == exact_b);
    }
}

#[test]
fn keys_sort_as_their_values_and_none_begins_another() {
    let mut rng = StdRng::seed_from_u64(3);
    let encoded = |value: &Attribute, is_whole| {
        let mut key = Vec::new();
        push_part(&mut key, value.value(), is_whole);
        key
    };
    for kind in [Kind::String, Kind::Number, Kind::Binary] {
        for _ in 0..2000 {
            let [a, b] = [(); 2].map(|()| random_scalar(&mut rng, kind));
            let (key_a, key_b) = (encoded(&a, true), encoded(&b, true));
            assert_eq!(Some(key_a.cmp(&key_b)), a.value().compare(b.value()), "{a:?} {b:?}");
            assert_eq!(key_a.starts_with(&key_b), a == b);
            if kind != Kind::Number {
                assert_eq!(key_a.starts_with(&encoded(&b, false)), a.body.starts_with(&b.body));
            }
        }
    }
}

/// The guide has about one byte for two digits, and one more. Pairs are counted from the point.
#[test]
fn a_number_is_sized_by_its_pairs_of_digits() {
    for (text, size) in
        [("0", 1), ("1", 2), ("12", 2), ("100", 2), ("120", 3), ("1.5", 3), ("-1", 3), ("0.01", 2)]
    {
        assert_eq!(number::size(text.as_bytes()), size, "{text}");
    }
}

#[test]
fn what_is_no_number_is_refused() {
    for text in
        ["", ".", "-", "1e", "e1", "1.2.3", " 1", "1 ", "NaN", "0x1", "1e99999999999999999999", "١"]
    {
        assert!(number::canonical(text).is_err(), "{text}");
    }
}
