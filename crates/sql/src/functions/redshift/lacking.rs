//! The errors for calls that no overload takes.

use super::{is_aggregate, is_scalar, is_window};
use crate::error::Error;
use crate::ops::Typed;
use crate::types::Type;

/// Redshift's functions that we lack, besides those that start with `st_` or `h3_`.
const LACKING: &str = "addbbox dropbbox geometrytype supportsbbox explain_model get_bit get_byte \
                       set_bit set_byte to_ascii change_query_priority change_session_priority \
                       change_user_priority reboot_cluster has_assumerole_privilege \
                       has_language_privilege pg_get_grantee_by_iam_role pg_get_iam_role_by_user \
                       role_is_member_of user_is_member_of";

/// PostgreSQL's functions that Redshift lacks, with what it has in their place.
const SUBSTITUTES: [(&str, &str); 9] = [
    ("string_agg array_agg", "LISTAGG"),
    ("every", "BOOL_AND"),
    ("clock_timestamp statement_timestamp", "GETDATE"),
    ("transaction_timestamp", "SYSDATE"),
    ("regexp_match regexp_matches", "REGEXP_SUBSTR"),
    ("regexp_split_to_array regexp_split_to_table", "SPLIT_TO_ARRAY"),
    ("concat_ws format overlay", "the operator ||"),
    ("encode convert_from", "FROM_VARBYTE"),
    ("setseed", "SET seed"),
];

pub fn no_such_function(name: &str, args: &[Typed]) -> Error {
    let is_among = |names: &str| names.split(' ').any(|one| one == name);
    if is_among(LACKING) || name.starts_with("st_") || name.starts_with("h3_") {
        return Error::unsupported(format!("The function {name}"));
    }
    let types = args.iter().map(|arg| match &arg.ty {
        Type::Unknown | Type::Untyped => "\"unknown\"".into(),
        ty => ty.pg_bare_name(),
    });
    let types = Vec::from_iter(types).join(", ");
    let hint = match SUBSTITUTES.iter().find(|(names, _)| is_among(names)) {
        Some((_, other)) => format!("Redshift does not have this function. Use {other}."),
        None if is_scalar(name) || is_aggregate(name) || is_window(name) => {
            "No function matches the given name and argument types. You may need to add explicit \
             type casts."
                .into()
        }
        None => "No function has this name.".into(),
    };
    Error::state("42883", format!("function {name}({types}) does not exist")).with_hint(hint)
}
