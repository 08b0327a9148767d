//! Keeps the manual's lists of functions the same as the tables.

use std::collections::BTreeSet;

use super::{FAMILIES, LACKING, SCALARS, aggregate, redshift};
use crate::syntax::sql_json;

const HEADER: &str = "| Family | Functions |\n| --- | --- |\n";

fn row(family: &str, signatures: Vec<&str>) -> String {
    let names = signatures.iter().flat_map(|text| text.split('(').next().unwrap().split('|'));
    format!("| {family} | {} |\n", Vec::from_iter(BTreeSet::from_iter(names)).join(", "))
}

fn signatures<K>(tables: &[&[(&'static str, K)]]) -> Vec<&'static str> {
    tables.iter().copied().flatten().map(|(signature, _)| *signature).collect()
}

fn check(page: &str, rows: impl Iterator<Item = String>) {
    let path = format!("{}/../../docs/{page}", env!("CARGO_MANIFEST_DIR"));
    let manual = std::fs::read_to_string(&path).unwrap();
    let (before, rest) = manual.split_once(HEADER).unwrap();
    let after = rest.split_once("\n\n").unwrap().1;
    let current = format!("{before}{HEADER}{}\n{after}", String::from_iter(rows));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, current).unwrap();
    } else {
        assert!(manual == current, "docs/{page} is out of date: run this test with UPDATE_DOCS=1");
    }
}

#[test]
fn the_manual_lists_every_function_of_athena() {
    let scalars = FAMILIES.iter().map(|(family, tables)| row(family, signatures(tables)));
    let others = [
        row("SQL/JSON", sql_json::NAMES.into()),
        row("Aggregates", signatures(&[aggregate::TABLE])),
    ];
    check("sql.md", scalars.chain(others));
}

#[test]
fn the_manual_lists_every_function_of_redshift() {
    let scalars = redshift::FAMILIES.iter().map(|(family, tables)| row(family, signatures(tables)));
    let others = [
        row("Aggregates", signatures(&[aggregate::redshift::TABLE])),
        row("Windows", signatures(&[redshift::WINDOW_TABLE])),
    ];
    check("redshift-functions.md", scalars.chain(others));
}

#[test]
fn no_function_is_both_served_and_refused() {
    assert_eq!(LACKING.split(' ').find(|name| SCALARS.has(name) || aggregate::exists(name)), None);
}
