//! TRUNCATE, VACUUM and ANALYZE.

use std::sync::Arc;

use async_trait::async_trait;
use lakeyard_sql::redshift::Cursor;
use lakeyard_sql::{Error, Result};
use lakeyard_warehouse::{
    ColumnId, Distribution, LockMode, Oid, Privilege, Relation, SortKey, Vacuum, VacuumKind,
};

use super::columns::column_ids;
use super::materialized;
use crate::names::Name;
use crate::scope::Scope;
use crate::statement::{Arguments, Command, Effect, Parsed};
use crate::{Outcome, Session, fail};

const VACUUM_PERCENT: u8 = 95;

impl Session {
    pub(super) async fn vacuum(&mut self, table: Oid, vacuum: Vacuum) -> Result<bool> {
        let transaction = self.transaction();
        let work = move |_| async move { transaction.vacuum(table, vacuum).await };
        Arc::clone(&self.service().engine).run(work).await?
    }

    pub(super) async fn analyze(
        &mut self,
        table: Oid,
        columns: Option<Vec<ColumnId>>,
        threshold_percent: f64,
    ) -> Result<bool> {
        let transaction = self.transaction();
        let work = move |_| async move {
            transaction.analyze(table, columns.as_deref(), threshold_percent).await
        };
        Arc::clone(&self.service().engine).run(work).await?
    }

    /// The named table, or all in the database, as far as the user may maintain them.
    fn maintained(&mut self, name: Option<&Name>, verb: &str) -> Result<Vec<Arc<Relation>>> {
        let scope = self.scope();
        let owns_database = scope.require_owner(scope.current_database()).is_ok();
        let is_here = |it: &Relation| {
            scope.catalog.schema(it.schema).is_some_and(|it| it.database == scope.database)
        };
        let may =
            |it: &Arc<Relation>| scope.require_owner(it).is_ok() || (owns_database && is_here(it));
        let Some(name) = name else {
            let own = Some(scope.shared.process_id);
            let schemas = scope.catalog.schemas(scope.database);
            let schemas = schemas.filter(|it| it.temporary_of.is_none() || it.temporary_of == own);
            let relations = schemas.flat_map(|schema| scope.catalog.relations(schema.oid));
            return Ok(relations.filter(|it| it.table.is_some() && may(it)).cloned().collect());
        };
        let relation = scope.existing(name)?;
        let why = match relation.table {
            None => format!("cannot {verb} views"),
            Some(_) if !may(&relation) => format!("only table or database owner can {verb} it"),
            Some(_) => return Ok(vec![relation]),
        };
        self.notice("WARNING", format!("skipping \"{}\" --- {why}", relation.name));
        Ok(Vec::new())
    }

    /// Waits for the lock here, so that no turn on the engine is spent waiting.
    async fn still_there(&mut self, table: Oid, mode: LockMode) -> Result<bool> {
        let find = |scope: &Scope| Ok(scope.catalog.relation(table).cloned());
        Ok(self.lock_found(mode, find).await?.is_some())
    }
}

struct Truncate(Name);

pub(crate) fn parse_truncate(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("TRUNCATE")?;
    cursor.take("TABLE");
    Ok(Box::new(Truncate(Name::parse(cursor)?)))
}

#[async_trait]
impl Command for Truncate {
    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        let find = |scope: &Scope| {
            let table = scope.existing(&self.0)?;
            if table.table.is_none() {
                fail!("42809", "\"{}\" is not a table", table.name);
            }
            scope.require_owner_or(Privilege::Truncate, &table).map(|()| table)
        };
        let (table, transaction) =
            (session.lock(LockMode::Exclusive, find).await?, session.transaction());
        transaction.truncate(table.oid).await?;
        if table.view.is_some() {
            transaction.put(materialized::outdated(&table))?;
        }
        session.commit_and_continue().await?;
        Ok(Outcome::done("TRUNCATE TABLE and COMMIT TRANSACTION"))
    }
}

struct VacuumTables(Option<Name>, Vacuum);

pub(crate) fn parse_vacuum(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("VACUUM")?;
    let kinds = [
        ("FULL", VacuumKind::Full),
        ("SORT ONLY", VacuumKind::SortOnly),
        ("DELETE ONLY", VacuumKind::DeleteOnly),
        ("REINDEX", VacuumKind::Reindex),
        ("RECLUSTER", VacuumKind::Recluster),
    ];
    let (words, kind) = kinds.into_iter().find(|(words, _)| cursor.take(words)).unwrap_or(kinds[0]);
    let is_whole = matches!(kind, VacuumKind::Reindex | VacuumKind::Recluster);
    let name = (is_whole || !cursor.at_end()).then(|| Name::parse(cursor)).transpose()?;
    let percent = cursor.after("TO", |cursor| {
        let percent: i64 = cursor.integer()?;
        cursor.expect("PERCENT")?;
        if is_whole {
            return Err(Error::unsupported(format!("VACUUM {words} with TO threshold PERCENT")));
        }
        let percent = u8::try_from(percent).ok().filter(|percent| *percent <= 100);
        percent.ok_or_else(|| {
            Error::state("22023", "the threshold must be an integer between 0 and 100")
        })
    })?;
    if cursor.take("BOOST") && words == "REINDEX" {
        return Err(Error::unsupported("VACUUM REINDEX with BOOST"));
    }
    Ok(Box::new(VacuumTables(name, Vacuum { kind, percent: percent.unwrap_or(VACUUM_PERCENT) })))
}

#[async_trait]
impl Command for VacuumTables {
    fn effect(&self) -> Effect {
        Effect::Alone("VACUUM")
    }

    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        for relation in session.maintained(self.0.as_ref(), "vacuum")? {
            let is_unfit = relation.table.as_ref().is_some_and(|table| {
                matches!(table.sort_key, SortKey::Interleaved(_))
                    || table.distribution == Distribution::All
            });
            if is_unfit && matches!(self.1.kind, VacuumKind::Recluster) {
                fail!(
                    "0A000",
                    "VACUUM RECLUSTER is not supported on tables with interleaved sort keys or DISTSTYLE ALL"
                );
            }
            if session.still_there(relation.oid, LockMode::Vacuum).await? {
                session.vacuum(relation.oid, self.1).await?;
            }
            session.commit_and_continue().await?;
        }
        Ok(Outcome::done("VACUUM"))
    }
}

struct Analyze {
    name: Option<Name>,
    columns: Option<Vec<String>>,
    is_verbose: bool,
}

pub(crate) fn parse_analyze(cursor: &mut Cursor<'_>) -> Parsed {
    cursor.expect("ANALYZE|ANALYSE")?;
    let is_compression = cursor.take("COMPRESSION");
    let is_verbose = !is_compression && cursor.take("VERBOSE");
    let has_name =
        !cursor.at_end() && !cursor.sees("PREDICATE|ALL COLUMNS") && !cursor.sees("COMPROWS");
    let name = has_name.then(|| Name::parse(cursor)).transpose()?;
    let columns =
        (has_name && cursor.sees("(")).then(|| cursor.bracketed(Cursor::name)).transpose()?;
    if is_compression {
        return compression::parse(cursor, Analyze { name, columns, is_verbose });
    }
    // All columns take in those of predicates.
    cursor.take("PREDICATE|ALL COLUMNS");
    Ok(Box::new(Analyze { name, columns, is_verbose }))
}

#[async_trait]
impl Command for Analyze {
    async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
        let threshold = session.settings().text("analyze_threshold_percent").parse().unwrap_or(0.0);
        let mut is_skipped = self.name.is_some();
        for table in session.maintained(self.name.as_ref(), "analyze")? {
            let columns =
                self.columns.as_ref().map(|names| column_ids(&table, names)).transpose()?;
            if self.is_verbose {
                session.notice("INFO", format!("analyzing \"{}\"", table.name));
            }
            if session.still_there(table.oid, LockMode::Read).await? {
                is_skipped &= !session.analyze(table.oid, columns, threshold).await?;
            }
        }
        Ok(Outcome::done(if is_skipped { "ANALYZE SKIP" } else { "ANALYZE" }))
    }
}

/// ANALYZE COMPRESSION. A column's recorded encoding does not decide its size here, since the
/// writer picks its own. So the advice is Redshift's default for the type, and the gain is none.
mod compression {
    use lakeyard_sql::Type;
    use lakeyard_warehouse::Encoding;

    use super::*;
    use crate::outcome::{Description, Rows, text_columns};

    const HEADINGS: [&str; 4] = ["Table", "Column", "Encoding", "Est_reduction_pct"];

    struct Advise(Analyze);

    pub(super) fn parse(cursor: &mut Cursor<'_>, subject: Analyze) -> Parsed {
        let rows = cursor.after("COMPROWS", Cursor::integer::<i64>)?;
        if rows.is_some_and(|rows| !(1000..=1_000_000_000).contains(&rows)) {
            fail!("22023", "COMPROWS must be between 1000 and 1000000000");
        }
        Ok(Box::new(Advise(subject)))
    }

    #[async_trait]
    impl Command for Advise {
        fn effect(&self) -> Effect {
            Effect::Reads
        }

        async fn describe(
            &self,
            _: &mut Session,
            declared: &[Option<Type>],
        ) -> Result<Description> {
            Ok(Description::new(declared, Some(text_columns(&HEADINGS).into())))
        }

        async fn run(&self, session: &mut Session, _: &Arguments) -> Result<Outcome> {
            let mut rows = Vec::new();
            for table in session.maintained(self.0.name.as_ref(), "analyze")? {
                let wanted =
                    self.0.columns.as_ref().map(|names| column_ids(&table, names)).transpose()?;
                let sorted = table.table.as_ref().map_or(&[][..], |table| table.sort_key.columns());
                let is_wanted = |id| wanted.as_ref().is_none_or(|wanted| wanted.contains(id));
                for column in table.columns.iter().filter(|column| is_wanted(&column.id)) {
                    let is_sorted = sorted.contains(&column.id);
                    let advice = if is_sorted {
                        column.encoding
                    } else {
                        Encoding::default_for(column.ty, false)
                    };
                    let advice = if advice == Encoding::Raw { "raw" } else { advice.name() };
                    let cells = [table.name.as_str(), &column.name, advice, "0.00"];
                    rows.push(cells.map(|cell| Some(cell.to_owned())).into());
                }
            }
            Rows::texts("ANALYZE", &HEADINGS, rows).map(Outcome::Rows)
        }
    }
}
