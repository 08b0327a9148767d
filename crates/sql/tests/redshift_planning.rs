//! What callers of Redshift's planning get beside rows, and the limits on a statement's size.

use lakeyard_sql::redshift::{
    Case, Context, Datum, Expression, Inserted, Parameter, Query, Statement, Variables,
};
use lakeyard_sql::{Result, Type};

use crate::warehouse::{Warehouse, id_of};

fn harbour() -> Warehouse {
    let mut warehouse = Warehouse::new();
    warehouse.rows("CREATE TABLE boats (id int, name varchar(10), built date)").unwrap();
    warehouse
        .rows("INSERT INTO boats VALUES (1, 'Alva', '2001-02-03'), (2, 'Bris', NULL)")
        .unwrap();
    warehouse
        .rows("CREATE VIEW old_boats AS SELECT id, name FROM boats WHERE built < '2010-01-01'")
        .unwrap();
    warehouse
}

fn parse(sql: &str) -> Statement {
    Statement::parse(sql, Case::Folded).unwrap()
}

#[test]
fn parameters_take_their_types_from_where_they_stand() {
    let warehouse = harbour();
    for (sql, expected) in [
        ("SELECT $1 FROM boats WHERE id = $2 AND built > $3 LIMIT $4", "varchar int4 date int8"),
        ("SELECT 1 FROM boats WHERE id IN ($2, 3) AND built BETWEEN $1 AND $3", "date int4 date"),
        (
            "SELECT $1::float8, $2 + 1, CASE WHEN $3 THEN built ELSE $4 END FROM boats",
            "float8 int4 bool date",
        ),
        ("INSERT INTO boats VALUES ($1, $2, $3), ($4, 'x', NULL)", "int4 varchar date int4"),
        ("INSERT INTO boats (built) SELECT $1", "date"),
        ("UPDATE boats SET built = $1 WHERE $2 IN (SELECT id FROM boats)", "date int4"),
        ("SELECT id FROM boats UNION SELECT $2", "varchar int4"),
    ] {
        let types = parse(sql).describe(warehouse.context()).unwrap().parameters;
        assert_eq!(
            Vec::from_iter(types.iter().map(|ty| ty.pg().typname)).join(" "),
            expected,
            "{sql}"
        );
    }
}

#[test]
fn a_parameter_is_a_value_and_never_text_of_the_statement() {
    let warehouse = harbour();
    let parameters =
        [Datum::untyped(Some("' OR true")), Datum::untyped(Some("2")), Datum::untyped(None)];
    let parameters = parameters.map(Parameter::Value);
    let query =
        Query::parse("SELECT $1, name FROM boats WHERE id = $2 LIMIT $3", Case::Folded).unwrap();
    let planned = query.plan(Context { parameters: &parameters, ..warehouse.context() }).unwrap();
    let types = planned.columns.into_iter().map(|column| column.ty).collect();
    assert_eq!(warehouse.show(planned.logical, types).unwrap(), [["' OR true", "Bris"]]);
}

#[test]
fn columns_without_an_alias_have_redshifts_names() {
    let sql = "SELECT b.ID, id + 1, id::bigint, 1::int, count(*) OVER (), nvl(id, 0), 'a', \
        CASE WHEN true THEN 1 END, date '2024-03-09', extract(day FROM built), 1 AS \"Mixed\" FROM boats b";
    let columns = parse(sql).describe(harbour().context()).unwrap().columns.unwrap();
    let names = Vec::from_iter(columns.iter().map(|column| column.name.as_str())).join(" ");
    assert_eq!(names, "id ?column? id int4 count coalesce ?column? case date date_part mixed");
}

#[test]
fn a_query_tells_what_its_own_text_reads() {
    let sql = "SELECT o.name, 1 FROM Public.Boats JOIN old_boats o USING (id)";
    let planned = Query::parse(sql, Case::Folded).unwrap().plan(harbour().context()).unwrap();
    let reads = planned.reads.relations.iter();
    let reads = Vec::from_iter(reads.map(|it| (&sql[it.places[0].clone()], it.columns.join(" "))));
    assert_eq!(reads, [("Public.Boats", "id".into()), ("old_boats", "id name".into())]);
    assert_eq!(planned.origins, [Some((id_of("old_boats"), "name".into())), None]);
    assert!(!planned.reads.is_volatile);
    let renamed = Query::parse("SELECT b FROM boats x (a, b)", Case::Folded).unwrap();
    let reads = renamed.plan(harbour().context()).unwrap().reads;
    assert_eq!(reads.relations[0].columns, ["id", "name"]);
}

#[test]
fn variables_come_before_columns_and_need_no_engine() {
    struct Known;
    impl Variables for Known {
        fn get(&self, name: &[String]) -> Result<Option<Datum>> {
            (name == ["id"] || name == ["r", "n"])
                .then(|| Datum::new(20, Type::Integer))
                .transpose()
        }
    }
    let warehouse = harbour();
    let context = Context { variables: Some(&Known), ..warehouse.context() };
    let value = |text| Expression::parse(text, Case::Folded).unwrap().evaluate(context);
    assert_eq!(value("id + r.n + 2").unwrap().unwrap().value().int(), 42);
    assert_eq!(value("(SELECT max(id) FROM boats)").unwrap(), None);
    assert_eq!(value("id / 0").unwrap_err().sqlstate(), "22012");
}

#[test]
fn an_error_points_at_a_character() {
    for (sql, position) in
        [("SELECT 'å', keel FROM boats", 13), ("INSERT INTO boats VALUES (1, keel)", 30)]
    {
        let error = parse(sql).describe(harbour().context()).unwrap_err();
        assert_eq!(error.position(sql), Some(position), "{sql}");
    }
}

#[test]
fn many_rows_of_values_become_one_batch() {
    let rows = Vec::from_iter((0..20_000).map(|n| format!("({n}, 'b{n}', '2024-03-09')")));
    let Statement::Insert(insert) = parse(&format!("INSERT INTO boats VALUES {}", rows.join(",")))
    else {
        panic!("not an INSERT")
    };
    let inserted = insert.plan(harbour().context()).unwrap();
    assert!(matches!(inserted, Inserted::Batch(batch) if batch.num_rows() == 20_000));
}

/// Tests run on stacks of 2 MiB.
#[test]
fn deep_statements_are_planned_or_refused_on_a_small_stack() {
    let mut warehouse = harbour();
    warehouse
        .rows(&format!("CREATE VIEW deep AS SELECT id{} AS id FROM boats", " + id".repeat(900)))
        .unwrap();
    let nest = |open: &str, inner: &str, close: &str, depth| {
        format!("SELECT {}{inner}{} FROM boats", open.repeat(depth), close.repeat(depth))
    };
    let shapes = [
        ("(", "id", ")"),
        ("- ", "id", ""),
        ("", "id", " + 1"),
        ("", "id", "::int"),
        ("NOT ", "id = 1", ""),
        ("abs(", "id", ")"),
        ("CASE WHEN id = 1 THEN ", "id", " END"),
        ("(SELECT ", "1", ")"),
        ("* FROM (SELECT ", "id FROM deep", ") a, (SELECT 1) b UNION ALL SELECT id, 1"),
    ];
    for (open, inner, close) in shapes {
        for depth in [1, 8, 30, 130, 100_000] {
            let planned = Query::parse(&nest(open, inner, close, depth), Case::Folded)
                .and_then(|query| query.plan(warehouse.context()));
            match planned {
                Err(error) if depth > 130 => assert_eq!(error.sqlstate(), "54001", "{open}{close}"),
                Err(error) => assert!(inner.contains("deep"), "{open}{close}: {error}"),
                Ok(_) => assert!(depth <= 130, "{open}{close}"),
            }
        }
    }
    let aliases = Vec::from_iter((1..60).map(|n| format!("a{0} + a{0} AS a{n}", n - 1)));
    let doubling =
        format!("SELECT 1 FROM (SELECT id AS a0, {} FROM boats) WHERE false", aliases.join(", "));
    assert_eq!(warehouse.rows(&doubling).unwrap_err().sqlstate(), "54001");
}
