//! Reserved words, and the quoting of names and literals.

use std::collections::HashSet;
use std::sync::LazyLock;

/// A longer name is cut.
pub const NAME_BYTES_MAX: usize = 127;

/// The guide's list, but for the words that its own examples use as names: ARRAY, CONNECT, INTERVAL,
/// LANGUAGE, OID, START and TIMESTAMP.
const RESERVED: &str = "\
    aes128 aes256 all allowoverwrite analyse analyze and any as asc authorization az64 backup \
    between binary blanksasnull both bytedict bzip2 case cast check collate column constraint \
    create credentials cross current_date current_time current_timestamp current_user \
    current_user_id default deferrable deflate defrag delta delta32k desc disable distinct do \
    else emptyasnull enable encode encrypt encryption end except explicit false for foreign \
    freeze from full globaldict256 globaldict64k grant group gzip having identity ignore ilike \
    in initially inner intersect into is isnull join leading left like limit localtime \
    localtimestamp lun luns lzo lzop minus mostly16 mostly32 mostly8 natural new not notnull \
    null nulls off offline offset old on only open or order outer overlaps parallel partition \
    percent permissions pivot placing primary raw readratio recover references rejectlog resort \
    respect restore right select session_user similar snapshot some sysdate system table tag \
    tdes text255 text32k then to top trailing true truncatecolumns union unique unnest \
    unpivot user using verbose wallet when where with without";

pub fn is_reserved(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&[u8]>> =
        LazyLock::new(|| RESERVED.split(' ').map(str::as_bytes).collect());
    let mut buffer = [0; 20];
    buffer.get_mut(..word.len()).is_some_and(|folded| {
        folded.copy_from_slice(word.as_bytes());
        folded.make_ascii_lowercase();
        WORDS.contains(&*folded)
    })
}

/// The name in double quotes, if it needs them.
pub fn quote_name(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| first.is_ascii_lowercase() || first == '_')
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !is_reserved(name);
    if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

pub fn quote_literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}
