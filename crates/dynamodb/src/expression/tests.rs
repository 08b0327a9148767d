//! Both parsers on seeded token soup and on deep nesting, where they must answer and not panic.

use lakeyard_protocol::wire::Map;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::*;
use crate::{Item, partiql};

fn placeholders() -> Placeholders {
    let names = Map::from([("#n".into(), "m".into())]);
    let values = Map::from([(":v".into(), Attribute::count(1))]);
    Placeholders::new(Some(names), Some(values), &[("ConditionExpression", true)]).unwrap()
}

fn soup(rng: &mut StdRng, start: &str, words: &str) -> String {
    let words: Vec<_> = words.split(' ').collect();
    let picked = (0..rng.random_range(1..7)).map(|_| *words.choose(rng).unwrap());
    [start].into_iter().chain(picked).collect::<Vec<_>>().join(" ")
}

#[test]
fn any_text_is_an_expression_or_is_refused() {
    let words = "a a #n :v :v = = <> + , . ( ) [0] [ size( contains( if_not_exists( AND NOT IN BETWEEN REMOVE é #";
    let list = Attribute::list([Attribute::count(1).value()]);
    let item = Item::of(vec![("a".into(), Attribute::count(1)), ("m".into(), list)]).unwrap();
    let (mut rng, mut outcomes) = (StdRng::seed_from_u64(4), [0; 3]);
    for _ in 0..20_000 {
        if let Ok(Some(condition)) =
            placeholders().condition("Filter", Some(&soup(&mut rng, "a", words)))
        {
            outcomes[usize::from(condition.holds(&item))] += 1;
        }
        if let Ok(Some(update)) = placeholders().update(Some(&soup(&mut rng, "SET a =", words))) {
            outcomes[2] += usize::from(update.apply(&item).is_ok());
        }
    }
    assert!(outcomes.iter().all(|count| *count > 0), "{outcomes:?}");
}

#[test]
fn any_text_is_a_statement_or_is_refused() {
    let words = "a \"a\" 'a' ' 1 1e -- /* . , = < << >> [ ] { } : ( ) - IS NOT MISSING IN AND size( ORDER BY é";
    let starts = ["SELECT * FROM t WHERE", "UPDATE t SET a =", "INSERT INTO t VALUE", "SELECT"];
    let mut rng = StdRng::seed_from_u64(5);
    let parses =
        |at: usize| partiql::statement(&soup(&mut rng, starts[at % 4], words), Vec::new()).is_ok();
    let count = (0..20_000).map(parses).filter(|is_parsed| *is_parsed).count();
    assert!((100..10_000).contains(&count), "{count}");
}

#[test]
fn nesting_is_refused_before_the_stack_ends() {
    for opening in ["(", "NOT ", "size(", "(a=:v OR "] {
        let text = opening.repeat(4000 / opening.len());
        let error = placeholders().condition("Filter", Some(&text)).unwrap_err();
        assert!(error.to_string().contains("nesting"), "{error}");
    }
    for opening in ["(", "NOT ", "size(", "[", "{'a':", "a+"] {
        let text = format!("SELECT * FROM t WHERE {}", opening.repeat(8000 / opening.len()));
        let error = partiql::statement(&text, Vec::new()).err().unwrap();
        assert!(error.to_string().contains("nests too deeply"), "{opening}: {error}");
    }
}

#[test]
fn the_deepest_condition_can_be_evaluated() {
    let depth = NESTING_MAX / 2 - 1;
    let text = format!("{}a=:v{}", "(a=:v OR ".repeat(depth), ")".repeat(depth));
    let condition = placeholders().condition("Filter", Some(&text)).unwrap().unwrap();
    assert_eq!(condition.clone().paths().len(), depth + 1);
    assert!(!condition.holds(&Item::default()));
}
