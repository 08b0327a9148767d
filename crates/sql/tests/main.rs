//! Queries from text to answer: the cases in `slt/`, and what those cannot say.

mod harness;
mod joins;
mod limits;
mod properties;
mod redshift_planning;
mod redshift_values;
mod warehouse;

use std::path::Path;

use harness::Lake;
use lakeyard_base::HiveType;
use lakeyard_sql::{Query, Type};

#[test]
fn slt_files() {
    let files = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/slt")).unwrap();
    let lake = Lake::new();
    let mut failures = Vec::new();
    for file in files {
        let mut runner = sqllogictest::Runner::new(|| async { Ok(lake.clone()) });
        failures.extend(runner.run_file(file.unwrap().path()).err().map(|error| error.to_string()));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn columns_have_athenas_names_and_types() {
    let sql = "SELECT Port, c.tons * 1.5, price / 2 AS \"Half\", 'ab' FROM cargo c";
    let columns = Lake::new().plan(sql, &[]).unwrap().columns;
    let described: Vec<_> =
        columns.iter().map(|c| (c.name.as_str(), c.is_named, c.ty.hive().unwrap())).collect();
    let expected = [
        ("Port", true, HiveType::String),
        ("_col1", false, HiveType::Double),
        ("Half", true, HiveType::Decimal { precision: 6, scale: 2 }),
        ("_col3", false, HiveType::Varchar(2)),
    ];
    assert_eq!(described, expected);
    assert_eq!(Type::TimestampTz(3).hive().unwrap_err().name(), "NOT_SUPPORTED");
}

#[test]
fn a_parameter_is_one_value_whatever_its_text() {
    let lake = Lake::new();
    let parameters = ["1 + 1", "'it''s'", "DATE '2024-03-09'", "port", "1) OR (true", "1"];
    let rows = lake.rows_with("SELECT ? * 3, ?, ?, ?, ? FROM cargo LIMIT ?", &parameters).unwrap();
    assert_eq!(rows, [["6", "it's", "2024-03-09", "port", "1) OR (true"]]);
    assert_eq!(lake.rows("SELECT ?").unwrap_err().name(), "INVALID_PARAMETER_USAGE");
    let subquery = lake.rows_with("SELECT ?", &["(SELECT max(id) FROM cargo)"]);
    assert_eq!(subquery.unwrap_err().name(), "NOT_SUPPORTED");
}

#[test]
fn a_part_of_a_statement_keeps_its_lines_and_columns() {
    let text = "CREATE TABLE t AS\n  SELECT * FROM (SELECT 1 +) WITH NO DATA";
    let error = Query::parse_part(text, 17..text.len() - 13).unwrap_err();
    assert!(error.is_syntax());
    assert!(error.message().starts_with("line 2:28: mismatched input ')'"), "{error}");
}

#[test]
fn filters_reach_the_table_without_a_cast_of_their_column() {
    let lake = Lake::new();
    let sql = "SELECT 1 FROM (SELECT * FROM cargo) JOIN calls ON id = cargo \
        WHERE price <= 2.25 AND tons IN (10.0, 20.0) AND day < TIMESTAMP '2024-02-01 00:00:00' \
        AND NOT port = 'x' AND 7 > BIGINT '3' + 1";
    let plan = lake.explain(sql);
    for filter in
        ["price@3 <= 2.25", "tons@2 IN (SET) ([10, 20])", "day@4 < 2024-02-01", "port@1 != x"]
    {
        assert!(plan.contains(filter), "{filter} is not in {plan}");
    }
}

#[test]
fn a_comma_list_is_joined_by_its_conditions_in_any_order() {
    let sql = "SELECT 1 FROM cargo a, cargo b, calls WHERE a.id IN (SELECT cargo FROM calls) \
        AND (a.id = cargo AND fee = 1 OR a.id = cargo AND fee = 2) AND b.tons = fee";
    let plan = Lake::new().explain(sql);
    assert!(!plan.contains("CrossJoin") && !plan.contains("NestedLoop"), "{plan}");
}

#[test]
fn an_equality_in_each_branch_of_an_or_joins_by_hash() {
    let lake = Lake::new();
    let either = "id = cargo AND fee = 10 OR id = cargo AND fee > 10 OR id = cargo AND id = 2";
    for sql in [
        format!("SELECT sum((SELECT count(*) FROM calls WHERE {either})) FROM cargo"),
        format!("SELECT count(cargo) FROM cargo LEFT JOIN calls ON {either}"),
    ] {
        assert_eq!(lake.rows(&sql).unwrap(), [["4"]]);
        let plan = lake.explain(&sql);
        assert!(!plan.contains("CrossJoin") && !plan.contains("NestedLoop"), "{plan}");
    }
}
