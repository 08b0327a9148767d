//! Statements on the Redshift warehouse, over one connection that `link` keeps.

mod link;

use std::time::Instant;

use anyhow::{Result, anyhow};
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::{DataRowBody, Message, RowDescriptionBody};
use postgres_protocol::message::frontend;
use serde_json::json;

use self::link::{Link, worded};
use crate::client::Client;
use crate::connection::ServerFile;
use crate::findings;
use crate::query::{Column, Format, Printer, Row};
use crate::terminal::{counted, note, print, printable, with_spinner};

pub const DEFAULT_DATABASE: &str = "dev";
const ADMIN: &str = "admin";
const WORKGROUP: &str = "default-workgroup";
/// Rows are printed when there are this many, or this many bytes of them.
const PAGE_ROWS: usize = 1000;
const PAGE_BYTES: usize = 4 << 20;

pub struct Login {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: String,
}

impl Login {
    pub fn admin(client: &Client, file: ServerFile) -> Self {
        Self {
            host: client.host_name().into(),
            port: file.pg_port,
            user: ADMIN.into(),
            password: file.db_password,
        }
    }

    /// With temporary credentials, as the user that is named after the client's keys.
    pub async fn temporary(client: &Client) -> Result<Self> {
        let named = json!({ "workgroupName": WORKGROUP });
        let found = client.serverless("GetWorkgroup", named.clone()).await?;
        let mut given = client.serverless("GetCredentials", named).await?;
        Ok(Self {
            host: client.host_name().into(),
            port: serde_json::from_value(found["workgroup"]["endpoint"]["port"].clone())?,
            user: serde_json::from_value(given["dbUser"].take())?,
            password: serde_json::from_value(given["dbPassword"].take())?,
        })
    }
}

pub struct Warehouse {
    link: Link,
    /// Whether a reply has not been read to its end.
    is_busy: bool,
    /// The query whose findings were last looked for.
    last_query: Option<String>,
}

/// The types that formats treat specially, under Athena's names.
fn type_name(oid: u32) -> &'static str {
    match oid {
        16 => "boolean",
        20 | 21 | 23 | 26 | 700 | 701 | 1700 => "decimal",
        4000 => "json",
        _ => "varchar",
    }
}

fn columns(description: &RowDescriptionBody) -> Result<Vec<Column>> {
    let fields = description.fields();
    Ok(fields
        .map(|it| Ok(Column { name: it.name().into(), type_name: type_name(it.type_oid()).into() }))
        .collect()?)
}

fn values(row: &DataRowBody) -> Result<Row> {
    let text = |range| String::from_utf8_lossy(&row.buffer()[range]).into_owned();
    Ok(row.ranges().map(|range| Ok(range.map(text))).collect()?)
}

impl Warehouse {
    pub async fn connect(login: &Login, database: &str) -> Result<Self> {
        Ok(Self { link: Link::open(login, database).await?, is_busy: false, last_query: None })
    }

    /// Runs one statement, and prints its rows, then its figures and findings.
    pub async fn show(&mut self, client: &Client, sql: &str, format: Format) -> Result<()> {
        let started = Instant::now();
        self.start(sql).await?;
        let (mut printer, mut booleans, mut page) = (None, Vec::new(), Vec::new());
        let (mut rows, mut bytes, mut tag) = (0, 0, String::new());
        let mut next = with_spinner("Running", self.next()).await?;
        while let Some(message) = next {
            match message {
                Message::RowDescription(description) => {
                    let columns = columns(&description)?;
                    booleans = Vec::from_iter(
                        (0..columns.len()).filter(|at| columns[*at].type_name == "boolean"),
                    );
                    printer = Some(Printer::new(format, columns));
                }
                Message::DataRow(row) => {
                    let mut values = values(&row)?;
                    for &at in &booleans {
                        values[at] = values[at].as_ref().map(|value| (value == "t").to_string());
                    }
                    page.push(values);
                    (rows, bytes) = (rows + 1, bytes + row.buffer().len());
                }
                Message::CommandComplete(done) => tag = done.tag()?.into(),
                _ => {}
            }
            next = self.next().await?;
            if let Some(printer) = &mut printer
                && (next.is_none() || page.len() >= PAGE_ROWS || bytes >= PAGE_BYTES)
            {
                print(printer.render(&std::mem::take(&mut page), next.is_none())).await?;
                bytes = 0;
            }
        }
        let outcome = if printer.is_some() { counted(rows, "row") } else { printable(&tag).into() };
        note(format!("{outcome} in {:.3} s", started.elapsed().as_secs_f64()));
        if tag.starts_with("SELECT") || tag.starts_with("COPY") {
            self.show_findings(client).await
        } else {
            Ok(())
        }
    }

    async fn show_findings(&mut self, client: &Client) -> Result<()> {
        self.start("SELECT pg_catalog.pg_last_query_id()").await?;
        let before = self.last_query.clone();
        while let Some(message) = self.next().await? {
            if let Message::DataRow(row) = message {
                self.last_query = values(&row)?.pop().flatten();
            }
        }
        match &self.last_query {
            Some(id) if self.last_query != before => findings::show(client, id).await,
            _ => Ok(()),
        }
    }

    /// Stops the statement, and says whether that came too late.
    pub async fn stop(&mut self) -> Result<()> {
        if self.is_busy {
            self.link.cancel().await?;
            match self.skip_rest().await? {
                true => note("Stopped the statement."),
                false => note("The statement had ended."),
            }
        }
        Ok(())
    }

    async fn start(&mut self, sql: &str) -> Result<()> {
        self.link.send(|out| frontend::query(sql, out)).await?;
        self.is_busy = true;
        Ok(())
    }

    /// `None` at the end of the reply.
    async fn next(&mut self) -> Result<Option<Message>> {
        match self.link.next().await? {
            Message::ReadyForQuery(_) => self.is_busy = false,
            Message::ErrorResponse(error) => {
                let _may_have_been_fatal = self.skip_rest().await;
                return Err(anyhow!(worded(error.fields())?));
            }
            message => return Ok(Some(message)),
        }
        Ok(None)
    }

    /// Whether what was left of the reply held an error.
    async fn skip_rest(&mut self) -> Result<bool> {
        let mut has_failed = false;
        while self.is_busy {
            match self.link.next().await? {
                Message::ErrorResponse(_) => has_failed = true,
                Message::ReadyForQuery(_) => self.is_busy = false,
                _ => {}
            }
        }
        Ok(has_failed)
    }
}
