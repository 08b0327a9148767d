//! Properties of Redshift's values that hold for any input, and what `.slt` cases cannot say.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::LogicalPlan;
use lakeyard_sql::{
    DateOrder, DateStyle, Facts, IntervalStyle, RedshiftText, RowField, Span, Type, Value,
    ValueBuilder, Zone, assign_array, implied_bounds, parse_redshift, super_from_arrow,
    super_from_json, super_to_json, write_redshift,
};
use rand::prelude::*;

use crate::warehouse::Warehouse;

const DAY: i64 = 86_400_000_000;

#[test]
fn values_read_back_from_their_text_in_every_style() {
    let mut rng = StdRng::seed_from_u64(5);
    for _ in 0..3000 {
        let date_style = *[DateStyle::Iso, DateStyle::Sql, DateStyle::Postgres, DateStyle::German]
            .choose(&mut rng)
            .unwrap();
        let is_day_first = date_style == DateStyle::German || rng.random();
        let zones = ["UTC", "-3:30", "America/Chicago", "Asia/Kathmandu"];
        let facts = Facts {
            zone: Zone::redshift_setting(zones.choose(&mut rng).unwrap()).unwrap(),
            extra_float_digits: 3,
            date_style,
            date_order: if is_day_first { DateOrder::Dmy } else { DateOrder::Mdy },
            interval_style: *[IntervalStyle::Postgres, IntervalStyle::PostgresVerbose]
                .choose(&mut rng)
                .unwrap(),
            ..Facts::default()
        };
        let unit = *[1, 1000, 1_000_000, DAY].choose(&mut rng).unwrap();
        let micros = rng.random_range(-2_400_000 * DAY..4_000_000 * DAY) / unit * unit;
        let span = Span { months: rng.random_range(-30..30), micros: micros % (90 * DAY) };
        let values = [
            (Value::Int(micros / DAY), Type::Date),
            (micros.into(), Type::TIMESTAMP),
            (micros.into(), Type::Instant),
            (micros.rem_euclid(DAY).into(), Type::TIME),
            (micros.rem_euclid(DAY).into(), Type::UtcTime),
            (span.into(), Type::Interval),
            (span.micros.into(), Type::DAY_TO_SECOND),
            (span.months.into(), Type::YEAR_TO_MONTH),
            (f64::from_bits(rng.random()).into(), Type::Double),
            ((micros as f64 / 1e3_f64.powi(rng.random_range(0..9))).into(), Type::Double),
            (f64::from(f32::from_bits(rng.random())).into(), Type::Real),
        ];
        for (value, ty) in values {
            let mut text = String::new();
            write_redshift(&mut text, &value, &ty, &facts);
            assert_eq!(parse_redshift(&text, &ty, &facts), Ok(value), "{ty} {text}");
        }
    }
}

#[test]
fn any_text_is_read_or_refused_and_what_is_read_can_be_written() {
    let mut rng = StdRng::seed_from_u64(6);
    let pieces = "0 1 12 31 99 2024 040506 294247 999999999 99999999999999999999 - + : . / , T J e jan bc pm \
        pst now day years ago é { } \" \\ [ ]";
    let pieces = Vec::from_iter(pieces.split(' ').chain([" ", " ", "-", ":"]));
    let (types, facts) = (Type::pg_types(), Facts::default());
    for _ in 0..3000 {
        let text: String =
            (0..rng.random_range(0..9)).map(|_| *pieces.choose(&mut rng).unwrap()).collect();
        for ty in types
            .iter()
            .filter(|ty| !matches!(ty, Type::Array(_)))
            .chain([&Type::array(Type::Date)])
        {
            match parse_redshift(&text, ty, &facts) {
                Ok(value) => {
                    let array = ValueBuilder::array(ty, [&value]).unwrap();
                    assert!(
                        RedshiftText::new(&array, ty, &facts)
                            .unwrap()
                            .append(0, &mut String::new())
                    );
                }
                Err(error) => assert_ne!(error.sqlstate(), "XX000", "{ty} {text}"),
            }
        }
    }
}

fn document(rng: &mut StdRng, depth: usize) -> String {
    let scalars = [
        "null",
        "true",
        "0",
        "-129",
        "1.50",
        "-2.5e-7",
        "\"\"",
        r#""é \"q\"\n""#,
        "12345678901234567890123",
    ];
    let kind = if depth == 0 { 0 } else { rng.random_range(0..3) };
    let parts = (0..rng.random_range(0..4)).filter(|_| kind > 0).map(|at| {
        let name = if kind == 2 { format!("\"k{at}\":") } else { String::new() };
        name + &document(rng, depth - 1)
    });
    match (kind, Vec::from_iter(parts).join(",")) {
        (1, parts) => format!("[{parts}]"),
        (2, parts) => format!("{{{parts}}}"),
        _ => scalars.choose(rng).unwrap().to_string(),
    }
}

#[test]
fn super_keeps_json_as_it_is_and_refuses_what_serde_json_does() {
    let mut rng = StdRng::seed_from_u64(7);
    for _ in 0..3000 {
        let (text, mut written) = (document(&mut rng, 3), String::new());
        let mut bytes = super_from_json(&text).unwrap();
        super_to_json(&mut written, &bytes);
        assert_eq!(written, text);

        let mut chars = Vec::from_iter(text.chars());
        *chars.choose_mut(&mut rng).unwrap() =
            *[' ', ',', '"', ']', '}', '[', ':'].choose(&mut rng).unwrap();
        let changed = String::from_iter(chars);
        let is_json = serde_json::from_str::<serde_json::Value>(&changed).is_ok();
        let state = super_from_json(&changed).map_err(|error| error.sqlstate().to_owned()).err();
        assert!(state.is_none() == is_json || state.is_some_and(|it| it == "22030"), "{changed}");

        *bytes.choose_mut(&mut rng).unwrap() = rng.random();
        written.clear();
        super_to_json(&mut written, &bytes);
        assert!(serde_json::from_str::<serde_json::Value>(&written).is_ok(), "{written}");
    }
}

/// Tables hold these bytes, so they may never change their meaning.
#[test]
fn super_has_a_stable_encoding() {
    let bytes = super_from_json(r#"{"a":[-1,2.5,1e0,true,null]}"#).unwrap();
    let expected = "081a0000000200060161071000000001000301040132 05000000000000f03f0200";
    assert_eq!(hex::encode(bytes), expected.replace(' ', ""));
}

#[test]
fn whole_columns_are_checked_and_converted() {
    let facts = Facts::default();
    let texts: ArrayRef = Arc::new(StringViewArray::from(vec![Some("ab  "), None, Some("é")]));
    let state =
        |to: &Type| assign_array(&texts, to, to, &facts).err().map(|it| it.sqlstate().to_owned());
    assert_eq!(state(&Type::Varchar(Some(2))), None);
    assert_eq!(state(&Type::Varchar(Some(1))).as_deref(), Some("22001"));
    assert_eq!(state(&Type::Char(4)).as_deref(), Some("22021"));

    let shown = |array: ArrayRef, ty: &Type| {
        let mut text = String::new();
        RedshiftText::new(&array, ty, &facts).unwrap().append(0, &mut text);
        text
    };
    let (wide, narrow) = (Type::Decimal(9, 3), Type::Decimal(4, 1));
    let prices = ValueBuilder::array(&wide, [&Value::Decimal(12_350)]).unwrap();
    assert_eq!(shown(assign_array(&prices, &wide, &narrow, &facts).unwrap(), &narrow), "12.4");

    let field = |name: &str, ty| RowField { name: Some(name.into()), ty };
    let row = Type::Row([field("days", Type::array(Type::Date)), field("n", Type::TinyInt)].into());
    let rows = ValueBuilder::array(&row, [&Value::List(vec![Value::from_iter([1]), Value::Null])])
        .unwrap();
    assert_eq!(
        shown(super_from_arrow(&rows, &row).unwrap(), &Type::Super),
        r#"{"days":["1970-01-02"],"n":null}"#
    );
}

#[test]
fn comparisons_with_constants_give_bounds_on_bare_columns() {
    let mut warehouse = Warehouse::new();
    warehouse
        .rows("CREATE TABLE t (n int, d date, p decimal(6, 2), s varchar, c char(3), f float8)")
        .unwrap();
    for (condition, expected) in [
        ("n = 5::bigint", "x = Int32(5)"),
        ("2.5 > n", "x < Int32(3)"),
        ("n = '7'", "x = Int32(7)"),
        ("d >= timestamp '2024-03-09 12:00'", "x > Date32(\"2024-03-09\")"),
        ("c = 'ab '", "x = Utf8View(\"ab\")"),
        ("s = 'ab '", "x >= Utf8View(\"ab\") AND x < Utf8View(\"ab!\")"),
        ("s <= 'ab'", "x < Utf8View(\"ab!\")"),
        ("f < 2", "x < Float64(2)"),
        ("f > 2", "key(x) > Float64(2)"),
    ] {
        let mut bounds = String::new();
        let plan = warehouse.logical(&format!("SELECT 1 FROM t WHERE {condition}"));
        plan.apply(|step| {
            if let LogicalPlan::Filter(filter) = step {
                let name = filter.predicate.column_refs().into_iter().next().unwrap().to_string();
                bounds = implied_bounds(&filter.predicate).to_string().replace(&name, "x");
            }
            Ok(TreeNodeRecursion::Continue)
        })
        .unwrap();
        assert_eq!(bounds, expected, "{condition}");
    }
    let plan =
        warehouse.explain("SELECT 1 FROM t a JOIN t b ON a.s = b.c AND a.f = b.n AND a.n = b.p");
    assert!(plan.contains("HashJoin") && !plan.contains("filter="), "{plan}");
}
