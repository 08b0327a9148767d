//! Seeded cases: written rows read back, and where a file is cut changes no row and no error.

use std::sync::Arc;

use arrow::array::AsArray;
use lakeyard_formats::MemorySource;
use lakeyard_sql::{Facts, Type};
use rand::prelude::*;

use super::delimited::{Delimited, Quoting};
use super::errors::Ledger;
use super::files::cutter;
use super::json::Selection;
use super::pieces::{Cutter, PIECE_BYTES, Syntax};
use super::syntax::Reading;
use super::text::TextFile;
use super::values::Conversion;
use super::{Column, Target};
use crate::log::{LoadError, TransferredFile};

type Rows = Vec<Vec<Option<String>>>;

const CSV: Delimited = Delimited { delimiter: b',', quoting: Quoting::Csv(b'"'), escapes: false };
const PLAIN: Delimited = Delimited { quoting: Quoting::None, ..CSV };
const ESCAPED: Delimited = Delimited { escapes: true, ..PLAIN };
const QUOTED: Delimited = Delimited { quoting: Quoting::Removed, ..ESCAPED };

fn columns() -> Vec<Column> {
    let column =
        |name: &str| Column { name: name.into(), ty: Type::Varchar(Some(999)), not_null: false };
    vec![column("a"), column("b")]
}

fn delimited(format: Delimited) -> Syntax {
    Syntax::Delimited(format, "\\N".into())
}

fn json() -> Syntax {
    Syntax::Json(Selection::by_names(&columns(), false), 3)
}

fn load(file: &[u8], syntax: Syntax, piece_bytes: usize) -> (Rows, Vec<LoadError>) {
    let ledger =
        Ledger::new("t".into(), u64::MAX, vec![TransferredFile::default()], Default::default());
    let target = Target::new(columns(), Conversion::default(), Facts::default(), ledger);
    let source = MemorySource::shared("f", file.to_vec());
    let open = move || Ok(Cutter { piece_bytes, ..cutter(source, &Reading::default(), None)? });
    let text =
        TextFile { target: target.clone(), syntax: Arc::new(syntax), place: 0, name: "f".into() };
    let mut rows = Rows::new();
    for batch in text.parts(open).flat_map(Result::unwrap).map(Result::unwrap) {
        let texts = Vec::from_iter(batch.columns().iter().map(|it| it.as_string_view().iter()));
        let [a, b] = <[_; 2]>::try_from(texts).ok().unwrap();
        rows.extend(a.zip(b).map(|(a, b)| vec![a.map(Into::into), b.map(Into::into)]));
    }
    (rows, target.ledger.take_errors())
}

fn jumble(rng: &mut StdRng, bits: &[&[u8]], count_max: usize) -> Vec<u8> {
    (0..rng.random_range(0..count_max)).flat_map(|_| bits.choose(rng).unwrap().to_vec()).collect()
}

#[test]
fn any_cut_of_any_text_gives_the_same_rows_and_errors() {
    let text: &[&[u8]] = &[
        b"x",
        b"a long value",
        b",",
        b",",
        b"\n",
        b"\n",
        b"\r\n",
        b"\r",
        b"\"",
        b"\"\"",
        b"'",
        b"\\",
        b" ",
        b"\xc3\xa9",
        b"\xc3",
        b"x,y\n",
    ];
    let records: &[&[u8]] = &[
        b"{\"a\": \"x\\n\", \"b\": -1.5e+3}",
        b"{\"b\":\n[true, {}]}",
        b"{\"a\": \"\xff\\t\"}",
        b"\n",
        b"\n",
        b" ",
        b"{",
        b"}",
        b"[1]",
        b",",
        b"\"",
        b"{\"a\":",
    ];
    let mut rng = StdRng::seed_from_u64(5);
    let (mut rows, mut errors) = (0, 0);
    for round in 0..1200 {
        let syntax = || match round % 6 {
            0 => json(),
            1 => Syntax::FixedWidth(vec![2, 12]),
            other => delimited([CSV, PLAIN, ESCAPED, QUOTED][other - 2]),
        };
        let file = jumble(&mut rng, if round % 6 == 0 { records } else { text }, 70);
        let whole = load(&file, syntax(), PIECE_BYTES);
        for piece_bytes in [1, rng.random_range(2..20), rng.random_range(20..130)] {
            assert_eq!(
                load(&file, syntax(), piece_bytes),
                whole,
                "{} by {piece_bytes}",
                file.escape_ascii()
            );
        }
        (rows, errors) = (rows + whole.0.len(), errors + whole.1.len());
    }
    assert!(rows > 1000 && errors > 1000, "{rows} rows and {errors} errors");
}

#[test]
fn written_values_read_back_and_a_bad_line_has_its_number() {
    let bits: &[&[u8]] =
        &[b"x", b"a long value", b",", b"\n", b"\r", b"\"", b"'", b"\\", b" ", b"\xc3\xa9"];
    let escaped = |text: &str| {
        let marked = |c| (",\n\r\"'\\".contains(c)).then_some('\\').into_iter().chain([c]);
        text.chars().flat_map(marked).collect::<String>()
    };
    let mut rng = StdRng::seed_from_u64(6);
    for round in 0..400 {
        let line = |a: &str, b: &str| match round % 4 {
            0 => format!("\"{}\",\"{}\"\r\n", a.replace('"', "\"\""), b.replace('"', "\"\"")),
            1 => format!("{},{}\n", escaped(a), escaped(b)),
            2 => format!("'{}', \"{}\" \n", escaped(a), escaped(b)),
            _ => format!("{:#}\n", serde_json::json!({ "b": b, "a": a })),
        };
        let mut value = || String::from_utf8(jumble(&mut rng, bits, 9)).unwrap();
        let values = Vec::from_iter((0..12).map(|_| [value(), value()]));
        let lines = Vec::from_iter(values.iter().map(|[a, b]| line(a, b)));
        let (before, after) = lines.split_at(round % 13);
        let file = [before.concat(), "short\n".into(), after.concat()].concat();
        let syntax = [CSV, ESCAPED, QUOTED].get(round % 4).copied().map_or_else(json, delimited);

        let (rows, errors) = load(file.as_bytes(), syntax, rng.random_range(1..200));
        assert_eq!(rows, Vec::from_iter(values.into_iter().map(|row| row.map(Some).to_vec())));
        let bad_line = before.concat().matches('\n').count() as u64 + 1;
        let found = Vec::from_iter(errors.iter().map(|it| (it.line, it.raw_line.as_str())));
        assert_eq!(found, [(bad_line, "short")], "{file:?}");
    }
}
