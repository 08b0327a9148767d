use rand::prelude::*;

use super::*;

#[test]
fn statements_end_only_at_a_bare_semicolon() {
    let text =
        "a ';\\';' \";\"; ; /* ; /* ; */ ; */ b $x$ ; $$ ; $x$ -- ;\n; -- nothing\n; c 'open; d";
    let expected = ["a ';\\';' \";\"", "/* ; /* ; */ ; */ b $x$ ; $$ ; $x$ -- ;", "c 'open; d"];
    assert_eq!(split(text), expected);
}

#[test]
fn an_embedded_part_ends_where_it_cannot_go_on() {
    let mut cursor =
        Cursor::new("IF a = 1 THEN x := -1; FOR r IN SELECT * FROM #t LOOP 1..$2", Case::Folded);
    cursor.expect("IF").unwrap();
    assert_eq!(cursor.expression().unwrap().text(), "a = 1");
    cursor.expect("THEN x :=").unwrap();
    assert_eq!(cursor.integer::<i8>().unwrap(), -1);
    cursor.expect("; FOR r IN").unwrap();
    assert_eq!(cursor.query().unwrap().text(), "SELECT * FROM #t");
    cursor.expect("LOOP 1 ..").unwrap();
    assert_eq!(cursor.parameter(), Some(2));
    cursor.end().unwrap();
}

#[test]
fn a_default_leaves_the_columns_other_clauses() {
    for rest in ["NOT NULL", "NULL", "COLLATE case_insensitive", "ENCODE raw", ", b int)"] {
        let text = format!("'a' || lower('B')::char(2) {rest}");
        let default = Cursor::new(&text, Case::Folded).default_expression().unwrap();
        assert_eq!(default.text(), "'a' || lower('B')::char(2)");
    }
}

#[test]
fn into_may_stand_in_three_places() {
    for text in [
        "SELECT INTO a, r.b 1, 2",
        "SELECT 1, 2 INTO a, r.b FROM t",
        "SELECT 1, 2 FROM t LIMIT 1 INTO a, r.b",
    ] {
        let Ok(Statement::SelectInto(into)) = Statement::parse(text, Case::Folded) else {
            panic!("{text}")
        };
        assert_eq!(into.targets, [vec!["a"], vec!["r", "b"]]);
    }
}

#[test]
fn quoted_text_reads_back() {
    let mut rng = StdRng::seed_from_u64(1);
    let parts = ["'", "\"", "\\", "$$", "\n", " ", "--", "/*", ";", "A", "n", "1", "å", "select"];
    for _ in 0..2000 {
        let text: String =
            (0..rng.random_range(1..7)).map(|_| *parts.choose(&mut rng).unwrap()).collect();
        let quoted = format!("{} {}", quote_name(&text), quote_literal(&text));
        let mut cursor = Cursor::new(&quoted, Case::Sensitive);
        assert_eq!((cursor.name().unwrap(), cursor.string().unwrap()), (text.clone(), text));
        cursor.end().unwrap();
    }
}

#[test]
fn a_damaged_statement_is_read_or_refused_with_a_place_in_it() {
    let sound = "WITH w ( a ) AS ( SELECT TOP 1 'å\\'' :: varchar ( 3 ) ) SELECT x . y [ 0 ] , \
        sum ( $1 ) OVER ( ORDER BY 1 ROWS 1 PRECEDING ) FROM t PIVOT ( max ( a ) FOR b IN ( 1 ) ) \
        JOIN \"u\" USING ( a ) WHERE a ( + ) BETWEEN - 1 AND $q$ 2 $q$ GROUP BY CUBE ( a ) ; \
        INSERT INTO t VALUES ( - 1 , DEFAULT ) ; MERGE INTO t USING s ON a REMOVE DUPLICATES";
    let mut rng = StdRng::seed_from_u64(2);
    assert!(split(sound).iter().all(|text| Statement::parse(text, Case::Folded).is_ok()));
    for _ in 0..3000 {
        let mut words = Vec::from_iter(sound.split(' '));
        for _ in 0..rng.random_range(1..4) {
            let (at, other) = (rng.random_range(0..words.len()), *words.choose(&mut rng).unwrap());
            words[at] = *[other, "", "'", "\\", "$", "\""].choose(&mut rng).unwrap();
        }
        for text in split(&words.join(if rng.random() { " " } else { "" })) {
            if let Err(error) = Statement::parse(text, Case::Folded) {
                assert!(
                    error.sqlstate() != "42601" || error.position(text).is_some(),
                    "{text}: {error}"
                );
            }
        }
    }
}

#[test]
fn a_query_lists_the_relations_that_it_names() {
    let text = "WITH w AS (SELECT 1 FROM S.a) SELECT (SELECT 1 FROM b) FROM w, d.s.c x, x.items i";
    let names = Query::parse(text, Case::Folded).unwrap().relation_names();
    assert_eq!(Vec::from_iter(names.iter().map(|name| name.join("."))), ["s.a", "b", "d.s.c"]);
}
