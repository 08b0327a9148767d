//! The current time. GETDATE and TIMEOFDAY give the statement's start, and the others the
//! transaction's.

use super::Kernel::Expand;
use super::{Table, call, constant, convert, invalid};
use crate::error::Result;
use crate::ops::Typed;
use crate::types::Type;
use crate::values::Facts;
use crate::values::time::{SECOND, round};

pub const TABLE: Table = &[
    (
        "getdate() timestamp",
        Expand(|_, facts| {
            let second = facts.statement_start.div_euclid(SECOND) * SECOND;
            convert(Typed::literal(second, Type::Instant)?, &Type::TIMESTAMP, facts)
        }),
    ),
    (
        "timeofday() varchar",
        Expand(|_, facts| {
            let template = Typed::literal("Dy Mon DD HH24:MI:SS.US YYYY TZ", Type::VARCHAR)?;
            call(
                "to_char",
                vec![Typed::literal(facts.statement_start, Type::Instant)?, template],
                facts,
            )
        }),
    ),
    ("sysdate() timestamp", Expand(|args, facts| now(args, Type::TIMESTAMP, facts))),
    ("now() timestamptz", Expand(|args, facts| now(args, Type::Instant, facts))),
    ("current_date() date", Expand(|args, facts| now(args, Type::Date, facts))),
    (
        "current_timestamp(integer?) timestamptz",
        Expand(|args, facts| now(args, Type::Instant, facts)),
    ),
    ("localtimestamp(integer?) timestamp", Expand(|args, facts| now(args, Type::TIMESTAMP, facts))),
    ("current_time(integer?) timetz", Expand(|args, facts| now(args, Type::UtcTime, facts))),
    ("localtime(integer?) time", Expand(|args, facts| now(args, Type::TIME, facts))),
];

pub fn reads_clock(name: &str) -> bool {
    name == "age" || TABLE.iter().any(|(signature, _)| signature.split('(').next() == Some(name))
}

/// The argument, if there is one, is the number of a second's digits.
fn now(mut args: Vec<Typed>, ty: Type, facts: &Facts) -> Result<Typed> {
    let digits = args.pop().map(|digits| constant(digits, "precision")).transpose()?.flatten();
    let digits = match digits.and_then(|it| it.constant()).map_or(6, |it| it.int()) {
        ..0 => return Err(invalid("The precision must not be negative")),
        digits => digits.min(6) as u8,
    };
    convert(Typed::literal(round(facts.transaction_start, digits), Type::Instant)?, &ty, facts)
}
