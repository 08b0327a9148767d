//! `lakeyard sql`: statements from the argument, from standard input or from a prompt.

mod repl;
mod script;

use std::io::{self, IsTerminal};

use anyhow::{Context, Result};
use clap::builder::BoolishValueParser;
use serde_json::json;

use self::script::{Grammar, Script, Statement};
use crate::client::Client;
use crate::connection::Connection;
use crate::interrupts::{Interrupted, Interrupts};
use crate::query::{Format, Query, default_output_location};
use crate::warehouse::{self, Login, Warehouse};

const HISTORY_FILE: &str = "sql-history";

#[derive(clap::Args)]
pub struct SqlArgs {
    /// Statements, separated by ';'. Without any: a script on standard input, or a prompt
    statement: Option<String>,
    /// The database of tables that are named without one [default: default, or dev in the warehouse]
    #[arg(long, env = "LAKEYARD_DATABASE")]
    database: Option<String>,
    /// How rows are printed
    #[arg(long, env = "LAKEYARD_FORMAT", value_enum, default_value = "table")]
    format: Format,
    /// Where Athena writes result files [default: s3://lakeyard-results/, made if missing]
    #[arg(long, env = "LAKEYARD_OUTPUT_LOCATION", value_name = "S3_URL")]
    output_location: Option<String>,
    /// Run on the Redshift warehouse, not on Athena
    #[arg(long, env = "LAKEYARD_WAREHOUSE", value_parser = BoolishValueParser::new())]
    warehouse: bool,
    #[command(flatten)]
    connection: Connection,
}

impl SqlArgs {
    pub(crate) async fn run(self) -> Result<()> {
        let client = self.connection.client()?;
        let default_database = if self.warehouse { warehouse::DEFAULT_DATABASE } else { "default" };
        let database = self.database.unwrap_or_else(|| default_database.into());
        let engine = match self.output_location {
            _ if self.warehouse => {
                client.check_health().await?;
                let login = match self.connection.own_server(&client) {
                    Some(file) => Login::admin(&client, file),
                    None => Login::temporary(&client).await?,
                };
                Engine::Warehouse(Warehouse::connect(&login, &database).await?)
            }
            Some(location) => client.check_health().await.map(|()| Engine::Athena(location))?,
            None => Engine::Athena(default_output_location(&client).await?),
        };
        let text = match self.statement {
            None if io::stdin().is_terminal() => None,
            None => Some(io::read_to_string(io::stdin()).context("cannot read the script")?),
            given => given,
        };
        let (format, interrupts) = (self.format, Interrupts::catch()?);
        let mut session = Session { client, interrupts, database, format, engine };
        match text {
            Some(text) => session.run_script(&text).await,
            None => repl::run(session, self.connection.path_in_data(HISTORY_FILE)).await,
        }
    }
}

struct Session {
    client: Client,
    interrupts: Interrupts,
    database: String,
    format: Format,
    engine: Engine,
}

enum Engine {
    /// With the location of its result files.
    Athena(String),
    Warehouse(Warehouse),
}

impl Session {
    fn grammar(&self) -> Grammar {
        match self.engine {
            Engine::Athena(_) => Grammar::Athena,
            Engine::Warehouse(_) => Grammar::Redshift,
        }
    }

    /// Stops at the first statement that fails.
    async fn run_script(&mut self, text: &str) -> Result<()> {
        let script = Script::split(text, self.grammar());
        for (index, statement) in script.statements.iter().enumerate() {
            let outcome = self.run(statement).await;
            if script.statements.len() == 1 {
                return outcome;
            }
            outcome.with_context(|| format!("statement {}, line {}", index + 1, statement.line))?;
        }
        Ok(())
    }

    async fn run(&mut self, statement: &Statement<'_>) -> Result<()> {
        let Self { client, interrupts, database, format, engine } = self;
        let was_interrupted =
            |outcome: &Result<()>| outcome.as_ref().is_err_and(|error| error.is::<Interrupted>());
        match (engine, statement.database_to_use()) {
            (Engine::Athena(_), Some(name)) => {
                interrupts.race(client.glue("GetDatabase", json!({ "Name": name }))).await?;
                *database = name;
                Ok(())
            }
            (Engine::Athena(output_location), None) => {
                // A start that was cut short could leave a query running whose id we never learn.
                let start = Query::start(client, statement.text, database, output_location);
                let query = interrupts.finish(start).await?;
                let outcome = interrupts.race(query.show(*format)).await;
                if was_interrupted(&outcome) {
                    interrupts.finish(query.stop()).await.context("cannot stop the query")?;
                }
                outcome
            }
            (Engine::Warehouse(warehouse), used) => {
                let outcome =
                    interrupts.race(warehouse.show(client, statement.text, *format)).await;
                if was_interrupted(&outcome) {
                    interrupts
                        .finish(warehouse.stop())
                        .await
                        .context("cannot stop the statement")?;
                }
                outcome.map(|()| used.into_iter().for_each(|name| *database = name))
            }
        }
    }
}
