//! CSV that tells NULL from empty text, which the `csv` crate would write alike.

/// Adds a row without its line ending. NULL is an empty field, and empty text is `""`.
pub fn csv_row(text: &mut String, values: impl IntoIterator<Item = Option<impl AsRef<str>>>) {
    for (index, value) in values.into_iter().enumerate() {
        *text += if index > 0 { "," } else { "" };
        let Some(value) = value.as_ref().map(AsRef::as_ref) else { continue };
        if value.is_empty() || value.contains([',', '"', '\r', '\n']) {
            text.extend(["\"", &value.replace('"', "\"\""), "\""]);
        } else {
            *text += value;
        }
    }
}
