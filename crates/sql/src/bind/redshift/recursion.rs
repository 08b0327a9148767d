//! WITH RECURSIVE and CONNECT BY: a step that is repeated over its own last rows until it has none.

use datafusion::common::JoinType;
use datafusion::logical_expr::lit;
use sqlparser::ast::{self, ConnectByKind, Expr as Ast, SetOperator};

use super::Redshift;
use super::outer_join::own_expressions;
use crate::bind::query::Order;
use crate::bind::recursion::base_and_step;
use crate::bind::set::union;
use crate::bind::{Binder, Dialect, Field, Relation};
use crate::error::{Error, Result};
use crate::ops::Typed;
use crate::ops::redshift::{Coercion, can_cast, cast};
use crate::plan::{Limits, Rel};
use crate::types::Type;

/// Unless `max_recursion_rows` is set.
const ROWS_MAX: usize = 10_000_000;
/// Of a step that reads other tables, each level of which is a query of its own.
const LEVELS_MAX: usize = 10_000;
const HIERARCHY_LEVELS_MAX: usize = 1000;
/// A step may lengthen the text that it is given.
const LONG_TEXT: Type = Type::Varchar(Some(65_535));

/// The same fields over other columns.
fn over(rel: Rel, model: &[Field]) -> Relation {
    let field = |(field, column): (&Field, _)| Field {
        value: Typed::column(column, &field.value.ty),
        ..field.clone()
    };
    Relation { fields: model.iter().zip(&rel.columns).map(field).collect(), rel }
}

impl Binder<Redshift<'_>> {
    fn limits(&self, levels: usize, too_deep: Error) -> Limits {
        let rows = self.dialect.context.session.max_recursion_rows.unwrap_or(ROWS_MAX);
        let cause = "Exceeded recursive CTE max rows limit, please add correct CTE termination \
            predicates or change the max_recursion_rows parameter.";
        Limits { rows, too_many: Error::state("54000", cause), levels, too_deep }
    }

    pub(super) fn fixpoint(
        &mut self,
        ast::Cte { alias, query, .. }: &ast::Cte,
    ) -> Result<Relation> {
        let Some((base, step, keeps_all)) = base_and_step(query) else {
            return self.query(query, Order::Ignored);
        };
        let written_base = self.set_expr(base)?;
        let (mut base, facts) =
            (written_base.clone().aliased::<Redshift>(Some(alias))?, self.dialect.facts());
        for Field { value, .. } in &mut base.fields {
            if matches!(value.ty, Type::Untyped | Type::Unknown | Type::Varchar(_)) {
                *value = self.dialect.coerce(value.clone(), &LONG_TEXT)?;
            }
        }
        let base = base.renamed()?;
        let previous =
            over(Rel::previous_level(base.values().iter().map(|it| it.ty.arrow()))?, &base.fields);
        self.offer(Some(previous.clone()));
        let mut step = self.set_expr(step)?;
        if self.offer(None).is_some() {
            let rows =
                union(self.with_common_types(vec![written_base, step], SetOperator::Union)?)?;
            return if keeps_all { Ok(rows) } else { self.distinct(rows) };
        }
        let invalid = |cause: &str| Err(Error::state("42P19", cause));
        if alias.columns.is_empty() {
            return invalid("Recursive CTE must have column aliases.");
        } else if !keeps_all {
            return invalid("Recursive CTE must be a UNION ALL query.");
        } else if step.fields.len() != base.fields.len() {
            return Err(Error::state(
                "42601",
                "each UNION query must have the same number of columns",
            ));
        }
        for (at, (Field { value, .. }, model)) in
            step.fields.iter_mut().zip(&base.fields).enumerate()
        {
            let ty = &model.value.ty;
            if !can_cast(&value.ty, ty, Coercion::Implicit) {
                let (name, wanted, found) =
                    (&alias.name.value, ty.pg_bare_name(), value.ty.pg_bare_name());
                let cause = format!(
                    "recursive query \"{name}\" column {} has type {wanted} in non-recursive term but \
                     type {found} overall",
                    at + 1
                );
                return Err(Error::state("42804", cause));
            }
            *value = cast(value.clone(), ty, Coercion::Assignment, facts)?;
        }
        let too_deep = Error::state(
            "54001",
            "Recursive CTE has too many levels: check its termination predicates.",
        );
        let limits = self.limits(LEVELS_MAX, too_deep);
        Ok(over(base.rel.repeated(&previous.rel, &step.renamed()?.rel, limits)?, &base.fields))
    }

    /// Applies CONNECT BY, if there is one. Each row carries its level, and its parent's columns if
    /// anything but the condition asks for them.
    pub(super) fn hierarchy(&mut self, input: Relation, select: &ast::Select) -> Result<Relation> {
        let (condition, start) = match &select.connect_by[..] {
            [ConnectByKind::ConnectBy { relationships, .. }, rest @ ..] => {
                (&relationships[0], rest.first())
            }
            _ => return Ok(input),
        };
        let is_prior = |expr: &Ast| matches!(expr, Ast::Prior(_));
        let priors = own_expressions(condition, is_prior).len();
        if priors == 0 {
            return Err(Error::state("42601", "CONNECT BY needs a condition with PRIOR"));
        }
        let carried =
            if own_expressions(select, is_prior).len() > priors { input.fields.len() } else { 0 };
        let width = input.fields.len();
        let has_level = input.fields.iter().any(|field| field.name.as_deref() == Some("level"));
        let with_level = |fields: &[Field], level| {
            let name = (!has_level).then(|| "level".into());
            let level =
                Field { is_hidden: true, ..Field::new(name, Typed::new(level, Type::Integer)) };
            [fields, &[level]].concat()
        };

        let mut roots = input.clone().renamed()?;
        roots.fields = with_level(&roots.fields, lit(1_i32));
        if let Some(ConnectByKind::StartWith { condition, .. }) = start {
            let rel = roots.rel.clone();
            roots.rel =
                self.in_scope(roots.fields.clone(), |b| b.filter(rel, condition, "START WITH"))?;
        }
        for field in &input.fields[..carried] {
            roots
                .fields
                .push(Field { value: Typed::null(field.value.ty.clone())?, ..field.clone() });
        }
        let roots = roots.renamed()?;

        let parents = over(
            Rel::previous_level(roots.values().iter().map(|it| it.ty.arrow()))?,
            &roots.fields,
        );
        let children = input.renamed()?;
        let fields =
            with_level(&children.fields, parents.fields[width].value.expr.clone() + lit(1_i32));
        let pairs = parents.rel.join(JoinType::Inner, &children.rel, Vec::new())?;
        self.block.prior = Some(parents.fields[..=width].to_vec());
        let rel =
            self.in_scope(fields.clone(), |binder| binder.filter(pairs, condition, "CONNECT BY"))?;
        let step =
            Relation { rel, fields: [&fields, &parents.fields[..carried]].concat() }.renamed()?;

        let cause =
            format!("CONNECT BY loop in user data, or more than {HIERARCHY_LEVELS_MAX} levels");
        let limits = self.limits(HIERARCHY_LEVELS_MAX, Error::state("54001", cause));
        let mut rows = over(roots.rel.repeated(&parents.rel, &step.rel, limits)?, &roots.fields);
        self.block.prior = Some(rows.fields.split_off(width + 1)).filter(|_| carried > 0);
        Ok(rows)
    }
}
