//! A bound view follows its tables when they are renamed, and so does the text shown for it.

use lakeyard_sql::redshift::{Case, Cursor, quote_name};
use lakeyard_warehouse::View;

use crate::scope::Scope;

/// The query as it was written, but with the names that its tables have now.
pub(crate) fn query(scope: &Scope, view: &View) -> String {
    let mut changes = Vec::new();
    for binding in &view.bindings {
        let (Some(class), Some((old, qualifier))) =
            (scope.class(binding.oid), binding.name.split_last())
        else {
            continue;
        };
        if *old != class.name || qualifier.last().is_some_and(|it| it != class.schema.name) {
            let new = class.schema.qualify(&class.name);
            changes.extend(binding.places.iter().map(|place| (place, old, new.clone())));
        }
    }
    changes.sort_by_key(|(place, ..)| place.start);

    let (mut text, mut done) = (String::new(), 0);
    for (at, (place, old, new)) in changes.iter().enumerate() {
        let end = changes.get(at + 1).map_or(view.sql.len(), |(next, ..)| next.start);
        let (Some(before), Some(after)) =
            (view.sql.get(done..place.start), view.sql.get(place.end..end))
        else {
            continue;
        };
        text = text + before + new;
        // Columns may be qualified with the old name, which therefore stays as an alias.
        let mut cursor = Cursor::new(after, Case::Folded);
        if !cursor.sees("AS") && cursor.name().is_err() {
            text = text + " " + &quote_name(old);
        }
        done = place.end;
    }
    text + &view.sql[done..]
}
