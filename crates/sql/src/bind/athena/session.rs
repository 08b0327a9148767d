//! What depends on when and where a query runs: the clock, the user, and the day of a bare time.

use lakeyard_base::arn::ACCOUNT_ID;
use sqlparser::ast;

use super::{Athena, Binder};
use crate::error::{Result, fail};
use crate::functions;
use crate::ops::Typed;
use crate::ops::kernel::{Call, Nulls};
use crate::types::{PRECISION_MAX, Type};
use crate::values::Value;
use crate::values::time::{DAY, Zoned};

impl Binder<Athena<'_>> {
    fn now(&self, ty: Type) -> Result<Typed> {
        let now = Zoned::utc(self.dialect.context.started_at.0.saturating_mul(1000));
        Typed::literal(now.rounded(if ty == Type::Date { 3 } else { ty.scale() }).to(&ty), ty)
    }

    pub(super) fn session_value(
        &mut self,
        name: &str,
        args: &[&ast::Expr],
    ) -> Result<Option<Typed>> {
        let kind = match name {
            "localtime" => Some(Type::Time as fn(u8) -> Type),
            "current_time" => Some(Type::TimeTz as _),
            "localtimestamp" => Some(Type::Timestamp as _),
            "current_timestamp" => Some(Type::TimestampTz as _),
            _ => None,
        };
        let text = |text: &str| Typed::literal(text, Type::VARCHAR);
        Some(match (name, kind, args) {
            (_, Some(kind), []) => self.now(kind(3)),
            (_, Some(kind), [digits]) => {
                let given = self.expr(digits)?;
                let given = given.constant().filter(|_| given.ty.is_integral());
                match given.and_then(|digits| u8::try_from(digits.int()).ok()) {
                    Some(digits @ ..=PRECISION_MAX) => self.now(kind(digits)),
                    _ => fail!(
                        INVALID_ARGUMENTS,
                        "A precision is from 0 to {PRECISION_MAX}: {digits}"
                    ),
                }
            }
            ("now", _, []) => self.now(Type::TimestampTz(3)),
            ("current_date", _, []) => self.now(Type::Date),
            ("current_catalog", _, []) => text("awsdatacatalog"),
            ("current_schema", _, []) => text(self.dialect.context.database),
            ("current_user", _, []) => text(ACCOUNT_ID),
            ("current_path", _, []) => text(""),
            ("current_groups", _, []) => {
                Typed::literal(Value::List(vec![]), Type::array(Type::VARCHAR))
            }
            _ => return Ok(None),
        })
        .transpose()
    }

    /// A time that is cast to a timestamp is one of the day on which the query started.
    pub(super) fn dated(&self, value: Typed, to: &Type) -> Result<Typed> {
        if !value.ty.is_time() || !matches!(to, Type::Timestamp(_) | Type::TimestampTz(_)) {
            return Ok(value);
        }
        let args = vec![value, self.now(Type::Date)?];
        Ok(Call::new("today_at", to.clone()).rows(args, Nulls::Propagate, |a| {
            let (time, today) = (a.instant(0), a.int(1) * DAY);
            let dated = match a.returns.has_zone() {
                true => Zoned { micros: today + time.micros, ..time },
                false => time.with_local(today + time.local().rem_euclid(DAY)),
            };
            Ok(dated.rounded(a.returns.scale()).to(a.returns))
        }))
    }

    /// A time takes the offset that the zone has when the query starts.
    pub(super) fn at_time_zone(&self, value: Typed, zone: Typed) -> Result<Typed> {
        if !value.ty.is_temporal() || value.ty == Type::Date {
            let ty = value.ty;
            fail!(
                TYPE_MISMATCH,
                "Type of value must be a time or timestamp with or without time zone (actual {ty})"
            );
        } else if !value.ty.is_time() {
            return functions::call("at_timezone", vec![value, zone]);
        }
        let now = functions::call("at_timezone", vec![self.now(Type::TimestampTz(3))?, zone])?;
        let call = Call::new("time_at", Type::TimeTz(value.ty.scale()));
        Ok(call.rows(vec![value, now], Nulls::Propagate, |a| {
            Ok(Zoned { zone: a.instant(1).at_offset().zone, ..a.instant(0) }.to(a.returns))
        }))
    }
}
