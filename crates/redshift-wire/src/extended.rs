//! The extended query: Parse, Bind, Describe, Execute and Close.
//!
//! A statement is planned anew each time it runs, so it follows changes to its tables. The client
//! may still be decoding by the types that it was once told, and gets an error if they change.

use std::sync::Arc;

use lakeyard_redshift::{
    Arguments, Description, Outcome, Rows, Statement, Tag, TransactionStatus as Status,
};
use lakeyard_sql::{Error, OutputColumn, Result, Type};
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, Close, CloseComplete, Describe, Execute, Parse, ParseComplete,
    PortalSuspended, TARGET_TYPE_BYTE_PORTAL, TARGET_TYPE_BYTE_STATEMENT,
};
use pgwire::messages::response::EmptyQueryResponse;

use crate::conversation::Conversation;
use crate::link::{Failure, violation};
use crate::parameters;
use crate::rows::{self, Formats};

/// For one connection. Drivers cache a thousand statements at most.
const STATEMENTS_MAX: usize = 10_000;
const PORTALS_MAX: usize = 1000;

type Columns = Option<Arc<[OutputColumn]>>;

pub(crate) struct Prepared {
    sql: Arc<str>,
    /// None if the text is empty.
    statement: Option<Statement>,
    declared: Vec<Option<Type>>,
    /// The latest description, and whether it is that of Parse and not yet asked for.
    described: Option<(Arc<Description>, bool)>,
    /// The result as the client was last told it.
    told: Option<Columns>,
}

pub(crate) struct Portal {
    sql: Arc<str>,
    statement: Option<Statement>,
    arguments: Arguments,
    formats: Formats,
    told: Option<Columns>,
    /// Describe came just before Execute, which answers it and so saves planning twice.
    owes_description: bool,
    source: String,
    progress: Progress,
}

enum Progress {
    Bound,
    Reading(Rows),
    /// Its rows have all been sent.
    Drained(&'static str),
    Done,
}

impl Conversation<'_> {
    pub async fn parse(&mut self, parse: Parse) -> Result<()> {
        let name = parse.name.unwrap_or_default();
        if name.is_empty() {
            self.statements.remove("");
        } else if self.statements.contains_key(&name) {
            let cause = format!("prepared statement \"{name}\" already exists");
            return Err(Error::state("42P05", cause));
        }
        check_room("prepared statements", &name, self.statements.len(), STATEMENTS_MAX)?;
        let mut statements = self.read(&parse.query)?;
        if statements.len() > 1 {
            let cause = "cannot insert multiple commands into a prepared statement";
            return Err(Error::state("42601", cause));
        }
        let mut prepared = Prepared {
            sql: self.sql.clone(),
            statement: statements.pop(),
            declared: parse
                .type_oids
                .into_iter()
                .map(parameters::declared)
                .collect::<Result<_>>()?,
            described: None,
            told: None,
        };
        // A name is taken only by a statement that can be planned: drivers use it again otherwise.
        if !name.is_empty() {
            let description = self.plan(prepared.statement.as_ref(), &prepared.declared).await?;
            prepared.described = Some((description, true));
        }
        self.statements.insert(name, prepared);
        self.output.send(ParseComplete::new());
        Ok(())
    }

    pub async fn bind(&mut self, bind: Bind) -> Result<()> {
        let name = bind.portal_name.unwrap_or_default();
        let source = bind.statement_name.unwrap_or_default();
        if !name.is_empty() && self.portals.contains_key(&name) {
            return Err(Error::state("42P03", format!("portal \"{name}\" already exists")));
        }
        check_room("portals", &name, self.portals.len(), PORTALS_MAX)?;
        let given = Formats::new(bind.parameter_format_codes)?;
        given.check("parameter", bind.parameters.len())?;

        // Bytes mean nothing without a type, so those that were not declared must be inferred.
        let prepared = self.prepared(&source)?;
        let is_undeclared = |at: usize| !matches!(prepared.declared.get(at), Some(Some(_)));
        let mut values = bind.parameters.iter().enumerate();
        if prepared.described.is_none()
            && values.any(|(at, value)| value.is_some() && given.is_binary(at) && is_undeclared(at))
        {
            self.redescribe(&source).await?;
        }

        let facts = self.session.facts();
        let prepared = self.prepared(&source)?;
        let inferred = prepared.described.as_ref().map_or(&[][..], |(it, _)| &it.parameters);
        let (wanted, count) = (prepared.declared.len().max(inferred.len()), bind.parameters.len());
        if count < wanted || (count > wanted && prepared.described.is_some()) {
            return Err(violation(format!(
                "bind message supplies {count} parameters, but prepared statement \"{source}\" \
                 requires {wanted}"
            )));
        }
        let mut arguments = Arguments::default();
        for (at, bytes) in bind.parameters.iter().enumerate() {
            let declared = prepared.declared.get(at).and_then(Option::as_ref);
            let value = match bytes.as_deref() {
                Some(bytes) if given.is_binary(at) => {
                    parameters::from_binary(bytes, declared, inferred.get(at))
                }
                bytes => parameters::from_text(bytes, declared, &facts),
            };
            let place = || format!("parameter ${}", at + 1);
            arguments.positional.push(value.map_err(|error| error.with_context(place()))?);
        }
        let portal = Portal {
            sql: prepared.sql.clone(),
            statement: prepared.statement.clone(),
            arguments,
            formats: Formats::new(bind.result_column_format_codes)?,
            told: prepared.told.clone(),
            owes_description: false,
            source,
            progress: Progress::Bound,
        };
        self.portals.insert(name, portal);
        self.output.send(BindComplete::new());
        Ok(())
    }

    pub async fn describe(&mut self, describe: Describe, is_executed_next: bool) -> Result<()> {
        let name = describe.name.unwrap_or_default();
        match describe.target_type {
            TARGET_TYPE_BYTE_STATEMENT => self.describe_statement(&name).await,
            TARGET_TYPE_BYTE_PORTAL => {
                let mut portal = self.take_portal(&name)?;
                match &portal.progress {
                    Progress::Bound if is_executed_next => portal.owes_description = true,
                    Progress::Bound => {
                        let values = portal.arguments.positional.iter();
                        let types: Vec<_> = values.map(parameters::type_of).collect();
                        let description = self.plan(portal.statement.as_ref(), &types).await?;
                        self.tell(&mut portal, description.columns.clone())?;
                    }
                    _ => self.send_description(&portal.told.clone().flatten(), &portal.formats)?,
                }
                self.portals.insert(name, portal);
                Ok(())
            }
            other => Err(violation(format!("invalid DESCRIBE message subtype {other}"))),
        }
    }

    async fn describe_statement(&mut self, name: &str) -> Result<()> {
        let description = match &mut self.prepared(name)?.described {
            Some((description, is_fresh @ true)) => {
                *is_fresh = false;
                description.clone()
            }
            _ => self.redescribe(name).await?,
        };
        let prepared = self.prepared(name)?;
        prepared.told = Some(description.columns.clone());
        let count = prepared.declared.len().max(description.parameters.len());
        let oid = |at: usize| {
            let declared = prepared.declared.get(at).and_then(Option::as_ref);
            declared.or(description.parameters.get(at)).unwrap_or(&Type::VARCHAR).pg().oid
        };
        let oids = (0..count).map(oid).collect();
        self.output.send(ParameterDescription::new(oids));
        self.send_description(&description.columns, &Formats::default())
    }

    /// A portal that fails is gone, as its transaction is.
    pub async fn execute(&mut self, execute: Execute) -> Result<(), Failure> {
        let name = execute.name.unwrap_or_default();
        let mut portal = self.take_portal(&name)?;
        let rows_max = if execute.max_rows > 0 { execute.max_rows as usize } else { usize::MAX };
        portal.progress = match std::mem::replace(&mut portal.progress, Progress::Done) {
            Progress::Bound => self.start(&mut portal, rows_max).await?,
            _ if matches!(self.session.status(), Status::Failed) => {
                let cause = "current transaction is aborted, commands ignored until end of \
                             transaction block";
                return Err(Error::state("25P02", cause).into());
            }
            Progress::Reading(rows) => self.resume(rows, &portal.formats, rows_max).await?,
            Progress::Drained(command) => {
                self.complete(&Tag { command, count: Some(0) });
                Progress::Drained(command)
            }
            Progress::Done => {
                return Err(
                    Error::state("55000", format!("portal \"{name}\" cannot be run")).into()
                );
            }
        };
        self.portals.insert(name, portal);
        Ok(())
    }

    async fn start(&mut self, portal: &mut Portal, rows_max: usize) -> Result<Progress, Failure> {
        let outcome = match &portal.statement {
            Some(statement) => Some(self.session.execute(statement, &portal.arguments).await?),
            None => None,
        };
        let columns = match &outcome {
            Some(Outcome::Rows(rows)) => Some(rows.columns.clone()),
            _ => None,
        };
        if std::mem::take(&mut portal.owes_description) {
            self.tell(portal, columns)?;
        } else if portal.told.replace(columns.clone()).is_some_and(|told| differ(&told, &columns)) {
            return Err(Error::state("0A000", "cached plan must not change result type").into());
        }
        match outcome {
            Some(Outcome::Rows(rows)) => {
                portal.formats.check("result", rows.columns.len())?;
                self.resume(rows, &portal.formats, rows_max).await
            }
            Some(Outcome::Done(tag)) => {
                self.complete(&tag);
                Ok(Progress::Done)
            }
            None => {
                self.output.send(EmptyQueryResponse::new());
                Ok(Progress::Bound)
            }
        }
    }

    async fn resume(
        &mut self,
        mut rows: Rows,
        formats: &Formats,
        rows_max: usize,
    ) -> Result<Progress, Failure> {
        let sent = self.send_rows(&mut rows, formats, rows_max).await?;
        if sent == rows_max {
            self.output.send(PortalSuspended::new());
            return Ok(Progress::Reading(rows));
        }
        let Tag { command, count } = rows.tag();
        self.complete(&Tag { command, count: count.map(|_| sent as u64) });
        Ok(Progress::Drained(command))
    }

    pub fn close(&mut self, close: Close) -> Result<()> {
        let name = close.name.unwrap_or_default();
        match close.target_type {
            TARGET_TYPE_BYTE_STATEMENT => drop(self.statements.remove(&name)),
            TARGET_TYPE_BYTE_PORTAL => drop(self.portals.remove(&name)),
            other => return Err(violation(format!("invalid CLOSE message subtype {other}"))),
        }
        self.output.send(CloseComplete::new());
        Ok(())
    }

    fn prepared(&mut self, name: &str) -> Result<&mut Prepared> {
        let prepared = self.statements.get_mut(name).ok_or_else(|| {
            Error::state("26000", format!("prepared statement \"{name}\" does not exist"))
        })?;
        self.sql = prepared.sql.clone();
        Ok(prepared)
    }

    fn take_portal(&mut self, name: &str) -> Result<Portal> {
        let missing = || Error::state("34000", format!("portal \"{name}\" does not exist"));
        let portal = self.portals.remove(name).ok_or_else(missing)?;
        self.sql = portal.sql.clone();
        Ok(portal)
    }

    async fn plan(
        &mut self,
        statement: Option<&Statement>,
        declared: &[Option<Type>],
    ) -> Result<Arc<Description>> {
        Ok(Arc::new(match statement {
            Some(statement) => self.session.describe(statement, declared).await?,
            None => Description { parameters: Vec::new(), columns: None },
        }))
    }

    async fn redescribe(&mut self, name: &str) -> Result<Arc<Description>> {
        let prepared = self.prepared(name)?;
        let (statement, declared) = (prepared.statement.clone(), prepared.declared.clone());
        let description = self.plan(statement.as_ref(), &declared).await?;
        self.prepared(name)?.described = Some((description.clone(), false));
        Ok(description)
    }

    /// Describes a portal. Clients take that to hold for later portals of its statement too.
    fn tell(&mut self, portal: &mut Portal, columns: Columns) -> Result<()> {
        self.send_description(&columns, &portal.formats)?;
        let source = self.statements.get_mut(&portal.source);
        if let Some(prepared) = source.filter(|it| Arc::ptr_eq(&it.sql, &portal.sql)) {
            prepared.told = Some(columns.clone());
        }
        portal.told = Some(columns);
        Ok(())
    }

    fn send_description(&mut self, columns: &Columns, formats: &Formats) -> Result<()> {
        match columns {
            Some(columns) => self.output.send(rows::description(columns, formats)?),
            None => self.output.send(NoData::new()),
        }
        Ok(())
    }
}

fn check_room(what: &str, name: &str, count: usize, count_max: usize) -> Result<()> {
    if !name.is_empty() && count >= count_max {
        return Err(Error::state("54000", format!("a connection may have {count_max} {what}")));
    }
    Ok(())
}

/// Whether a client that expects the one would misread the other.
fn differ(told: &Columns, found: &Columns) -> bool {
    let (Some(told), Some(found)) = (told, found) else { return found.is_some() };
    let is_alike = |(a, b): (&OutputColumn, &OutputColumn)| {
        (a.ty.is_text() && b.ty.is_text()) || a.ty.pg().oid == b.ty.pg().oid
    };
    told.len() != found.len() || !told.iter().zip(found.iter()).all(is_alike)
}
