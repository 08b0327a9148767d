//! EXPLAIN. It shows the optimized plan's steps under Redshift's names for them, and with VERBOSE
//! the engine's own plan too.

use async_trait::async_trait;
use datafusion::common::JoinType;
use datafusion::logical_expr::LogicalPlan;
use lakeyard_sql::redshift::{self, Cursor, Inserted, Query};
use lakeyard_sql::{Error, Result, Type};

use crate::ddl::table::query_of_table_as;
use crate::outcome::{Description, Outcome, Rows, text_columns};
use crate::statement::{Arguments, Command, Effect, Parsed};
use crate::{Session, dml};

const HEADING: [&str; 1] = ["QUERY PLAN"];

struct Explain {
    is_verbose: bool,
    subject: Subject,
}

enum Subject {
    Query(Query),
    Insert(dml::Insert),
    Change(dml::Change),
}

pub(crate) fn parse(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("EXPLAIN")?;
    cursor.refuse("EXPLAIN", &["ANALYZE"])?;
    let is_verbose = cursor.take("VERBOSE");
    let subject = if cursor.sees("CREATE") {
        Subject::Query(query_of_table_as(cursor)?)
    } else {
        match cursor.statement()? {
            redshift::Statement::Query(query) => Subject::Query(query),
            redshift::Statement::SelectInto(into) => Subject::Query(into.query),
            redshift::Statement::Insert(insert) => Subject::Insert(dml::Insert(insert)),
            redshift::Statement::Change(change) => {
                Subject::Change(dml::Change::new(change, cursor))
            }
        }
    };
    Ok(Box::new(Explain { is_verbose, subject }))
}

/// `None` for a step that Redshift shows as part of another.
fn step_name(step: &LogicalPlan) -> Option<String> {
    Some(match step {
        LogicalPlan::TableScan(scan) => format!("Seq Scan on {}", scan.table_name.table()),
        LogicalPlan::Join(join) => {
            let side = match join.join_type {
                JoinType::Inner => "",
                JoinType::Left => " Left",
                JoinType::Right => " Right",
                JoinType::Full => " Full",
                JoinType::LeftAnti | JoinType::RightAnti => " NOT IN",
                _ => " IN",
            };
            // All slices are in one process, so no row is ever sent anywhere.
            match (join.on.is_empty(), side) {
                (true, "") => "Nested Loop DS_DIST_NONE".into(),
                (true, _) => format!("Nested Loop{side} Join DS_DIST_NONE"),
                (false, _) => format!("Hash{side} Join DS_DIST_NONE"),
            }
        }
        LogicalPlan::Aggregate(step) if step.group_expr.is_empty() => "Aggregate".into(),
        LogicalPlan::Aggregate(_) => "HashAggregate".into(),
        LogicalPlan::Distinct(_) => "Unique".into(),
        LogicalPlan::Sort(_) => "Sort".into(),
        LogicalPlan::Limit(_) => "Limit".into(),
        LogicalPlan::Window(_) => "Window".into(),
        LogicalPlan::Union(_) => "Append".into(),
        LogicalPlan::Unnest(_) => "Unnest".into(),
        LogicalPlan::RecursiveQuery(_) => "Recursive Union".into(),
        _ if step.inputs().is_empty() => "Result".into(),
        _ => return None,
    })
}

fn outline(plan: &LogicalPlan) -> Vec<String> {
    let (mut lines, mut waiting) = (Vec::new(), vec![(plan, 0)]);
    while let Some((step, mut depth)) = waiting.pop() {
        if let Some(name) = step_name(step) {
            let lead =
                if depth == 0 { String::new() } else { format!("{:1$}->  ", "", 6 * depth - 4) };
            lines.push(format!("{lead}XN {name}"));
            depth += 1;
        }
        waiting.extend(step.inputs().into_iter().rev().map(|input| (input, depth)));
    }
    lines
}

#[async_trait]
impl Command for Explain {
    fn effect(&self) -> Effect {
        Effect::Reads
    }

    async fn describe(
        &self,
        session: &mut Session,
        declared: &[Option<Type>],
    ) -> Result<Description> {
        let described = match &self.subject {
            Subject::Query(query) => session.describe_query(query, declared)?,
            Subject::Insert(insert) => insert.describe(session, declared).await?,
            Subject::Change(change) => change.describe(session, declared).await?,
        };
        Ok(Description { columns: Some(text_columns(&HEADING).into()), ..described })
    }

    async fn run(&self, session: &mut Session, arguments: &Arguments) -> Result<Outcome> {
        let plan = match &self.subject {
            Subject::Query(query) => Some(
                session.plan(query.text().len(), arguments, |it| query.plan(it)).await?.logical,
            ),
            Subject::Insert(insert) => match insert.plan(session, arguments).await?.0 {
                Inserted::Batch(_) => None,
                Inserted::Plan(plan) => Some(plan),
            },
            Subject::Change(change) => Some(change.plan(session, arguments).await?.0),
        };
        let is_verbose = self.is_verbose;
        let explain = move |run: lakeyard_engine::Session| async move {
            let Some(plan) = plan else { return Ok::<_, Error>(vec!["XN Result".to_owned()]) };
            let (plan, mut lines) = (run.optimized(&plan)?, Vec::new());
            if is_verbose {
                lines.extend(
                    plan.display_indent().to_string().lines().chain([""]).map(str::to_owned),
                );
            }
            Ok([lines, outline(&plan)].concat())
        };
        let lines = session.service().engine.clone().run(explain).await??;
        let rows = lines.into_iter().map(|line| vec![Some(line)]).collect();
        Rows::texts("EXPLAIN", &HEADING, rows).map(Outcome::Rows)
    }
}
