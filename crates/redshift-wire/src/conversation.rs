//! A session's requests and replies, and the simple query.
//!
//! Replies gather in one buffer, which is written when the client waits for it or it is full.
//! Rows are fetched only as fast as the client takes them.

use std::collections::HashMap;
use std::sync::Arc;

use lakeyard_redshift::{Arguments, Outcome, Rows, Session, Statement, Tag, TransactionStatus};
use lakeyard_sql::Error;
use lakeyard_sql::redshift::split;
use pgwire::messages::PgWireFrontendMessage as Frontend;
use pgwire::messages::extendedquery::TARGET_TYPE_BYTE_PORTAL;
use pgwire::messages::response::{self, CommandComplete, EmptyQueryResponse, ReadyForQuery};
use pgwire::messages::startup::{Authentication, BackendKeyData, ParameterStatus, SecretKey};

use crate::extended::{Portal, Prepared};
use crate::link::{Failure, Input, Output, Request, violation};
use crate::rows::{self, Formats};

/// What drivers choose their ways by. From `show_discovery` 4 on, AWS's drivers list the catalog
/// with SHOW, which has more to tell than their fixed queries.
const ABILITIES: [(&str, &str); 6] = [
    ("server_version", "8.0.2"),
    ("server_encoding", "UTF8"),
    ("integer_datetimes", "on"),
    ("show_discovery", "4"),
    ("datashare_enabled", "on"),
    ("external_database", "off"),
];

pub(crate) struct Conversation<'a> {
    pub session: Session,
    pub output: &'a mut Output,
    /// The unnamed one of each is under the empty name.
    pub statements: HashMap<String, Prepared>,
    pub portals: HashMap<String, Portal>,
    /// The text at hand, and which of its statements an error would be about.
    pub sql: Arc<str>,
    place: usize,
    /// After an error in an extended query, all is dropped until Sync.
    is_skipping: bool,
}

/// Returns when the client says goodbye. Dropping it ends the session.
pub(crate) async fn converse(
    session: Session,
    input: &mut Input,
    output: &mut Output,
) -> Result<(), Failure> {
    let (statements, portals, sql, place, is_skipping) = Default::default();
    let mut talk = Conversation { session, output, statements, portals, sql, place, is_skipping };
    talk.welcome().await?;
    loop {
        let request = input.next().await?;
        let is_executed_next = match &request.message {
            Frontend::Terminate(_) => return Ok(()),
            Frontend::Describe(it) if it.target_type == TARGET_TYPE_BYTE_PORTAL => {
                input.executes_next(it.name.as_deref().unwrap_or_default())
            }
            _ => false,
        };
        tokio::select! {
            biased;
            answered = talk.answer(request, is_executed_next) => answered?,
            () = input.closed() => return Err(Failure::Gone),
        }
    }
}

impl Conversation<'_> {
    async fn welcome(&mut self) -> Result<(), Failure> {
        self.output.send(Authentication::Ok);
        let mut reported = self.session.take_reported();
        reported.retain(|(name, _)| ABILITIES.iter().all(|(ability, _)| ability != name));
        for (name, value) in ABILITIES.map(|(k, v)| (k, v.to_owned())).into_iter().chain(reported) {
            self.output.send(ParameterStatus::new(name.into(), value));
        }
        let secret = SecretKey::I32(self.session.secret());
        self.output.send(BackendKeyData::new(self.session.process_id(), secret));
        self.ready().await
    }

    async fn answer(&mut self, request: Request, is_executed_next: bool) -> Result<(), Failure> {
        let Request { message, flaw } = request;
        if self.is_skipping && !matches!(message, Frontend::Sync(_)) {
            return Ok(());
        }
        let is_last = matches!(message, Frontend::Query(_) | Frontend::Sync(_));
        let outcome = match flaw {
            Some(flaw) => Err(flaw.into()),
            None => self.dispatch(message, is_executed_next).await,
        };
        match outcome {
            Ok(()) => {}
            Err(Failure::Error(error)) => {
                self.session.fail();
                self.send_notices();
                self.output.error("ERROR", &error, self.position(&error));
                if is_last {
                    // Nothing is left to commit, but the session must know that the batch is over.
                    self.session.sync().await.map_err(Failure::Fatal)?;
                } else {
                    self.is_skipping = true;
                    self.output.flush().await?;
                }
            }
            Err(failure) => return Err(failure),
        }
        if is_last { self.ready().await } else { Ok(self.output.flush_if_full().await?) }
    }

    async fn dispatch(&mut self, message: Frontend, is_executed_next: bool) -> Result<(), Failure> {
        match message {
            Frontend::Query(query) => self.query(&query.query).await,
            Frontend::Parse(parse) => Ok(self.parse(parse).await?),
            Frontend::Bind(bind) => Ok(self.bind(bind).await?),
            Frontend::Describe(describe) => Ok(self.describe(describe, is_executed_next).await?),
            Frontend::Execute(execute) => self.execute(execute).await,
            Frontend::Close(close) => Ok(self.close(close)?),
            Frontend::Flush(_) => Ok(self.output.flush().await?),
            Frontend::Sync(_) => Ok(self.end_batch().await?),
            // The protocol has a server drop these when no COPY is reading from the client.
            Frontend::CopyData(_) | Frontend::CopyDone(_) | Frontend::CopyFail(_) => Ok(()),
            _ => Err(Failure::Fatal(violation("unexpected message in a session"))),
        }
    }

    async fn query(&mut self, sql: &str) -> Result<(), Failure> {
        self.statements.remove("");
        self.portals.remove("");
        let statements = self.read(sql)?;
        if statements.len() > 1 {
            self.session.begin_implicit_block();
        }
        let mut last = None;
        for (place, statement) in statements.iter().enumerate() {
            self.place = place;
            if let Some(tag) = last.take() {
                self.complete(&tag);
                self.output.flush_if_full().await?;
            }
            last = Some(self.run(statement).await?);
        }
        // The last statement is not done until its transaction is on disk.
        self.end_batch().await?;
        match last {
            Some(tag) => self.complete(&tag),
            None => self.output.send(EmptyQueryResponse::new()),
        }
        Ok(())
    }

    pub fn read(&mut self, sql: &str) -> Result<Vec<Statement>, Error> {
        self.sql = sql.into();
        self.session.parse(sql).inspect_err(|error| {
            let mut statements = split(sql).into_iter();
            let is_culprit = |text| self.session.parse(text).is_err_and(|found| found == *error);
            self.place = statements.position(is_culprit).unwrap_or(usize::MAX);
        })
    }

    /// An error's place counts in its statement, and the client's in all the text that it sent.
    fn position(&self, error: &Error) -> Option<usize> {
        let statement = *split(&self.sql).get(self.place)?;
        let before = &self.sql[..statement.as_ptr().addr() - self.sql.as_ptr().addr()];
        Some(before.chars().count() + error.position(statement)?)
    }

    async fn run(&mut self, statement: &Statement) -> Result<Tag, Failure> {
        match self.session.execute(statement, &Arguments::default()).await? {
            Outcome::Done(tag) => Ok(tag),
            Outcome::Rows(mut rows) => {
                let formats = Formats::default();
                self.output.send(rows::description(&rows.columns, &formats)?);
                self.send_rows(&mut rows, &formats, usize::MAX).await?;
                Ok(rows.tag())
            }
        }
    }

    /// Gives how many rows were sent. If that is `rows_max`, more may follow.
    pub async fn send_rows(
        &mut self,
        rows: &mut Rows,
        formats: &Formats,
        rows_max: usize,
    ) -> Result<usize, Failure> {
        self.send_notices();
        let (facts, mut sent) = (self.session.facts(), 0);
        while sent < rows_max {
            let left = if rows_max == usize::MAX { rows_max } else { rows_max - sent };
            let Some(batch) = self.session.fetch(rows, left).await? else { break };
            let mut next = 0;
            while next < batch.num_rows() {
                let buffer = &mut self.output.buffer;
                next = rows::encode(buffer, &batch, next, &rows.columns, formats, &facts)?;
                self.output.flush_if_full().await?;
            }
            sent += batch.num_rows();
        }
        Ok(sent)
    }

    pub fn complete(&mut self, tag: &Tag) {
        self.send_notices();
        self.output.send(CommandComplete::new(tag.to_string()));
    }

    /// Commits, unless BEGIN has opened a transaction. Portals end with theirs.
    async fn end_batch(&mut self) -> Result<(), Error> {
        self.drop_ended_portals();
        self.session.sync().await
    }

    fn drop_ended_portals(&mut self) {
        if matches!(self.session.status(), TransactionStatus::Idle) {
            self.portals.clear();
        }
    }

    fn send_notices(&mut self) {
        for notice in self.session.take_notices() {
            self.output.notice(notice.severity, notice.sqlstate, &notice.message);
        }
    }

    async fn ready(&mut self) -> Result<(), Failure> {
        self.is_skipping = false;
        (self.sql, self.place) = Default::default();
        self.drop_ended_portals();
        self.send_notices();
        for (name, value) in self.session.take_reported() {
            self.output.send(ParameterStatus::new(name.into(), value));
        }
        self.output.send(ReadyForQuery::new(match self.session.status() {
            TransactionStatus::Idle => response::TransactionStatus::Idle,
            TransactionStatus::Open => response::TransactionStatus::Transaction,
            TransactionStatus::Failed => response::TransactionStatus::Error,
        }));
        Ok(self.output.flush().await?)
    }
}
