//! The commands, and how each of them ends.

use std::process::exit;

use anyhow::Result;

use crate::clock::ClockCommand;
use crate::connection::Connection;
use crate::findings::WhyArgs;
use crate::interrupts::Interrupted;
use crate::load::LoadArgs;
use crate::sql::SqlArgs;
use crate::table::TableCommand;
use crate::terminal::ClosedPipe;

/// What a shell reports for a program that SIGPIPE ended.
const CLOSED_PIPE_STATUS: i32 = 141;

#[derive(clap::Subcommand)]
pub enum ClientCommand {
    /// Print the settings that point any AWS client, and psql, at the server: eval "$(lakeyard env)"
    Env(Connection),
    /// Run SQL on Athena or the warehouse: a statement, a script on standard input, or a prompt
    Sql(SqlArgs),
    /// Turn a file or a folder of files into a typed Parquet or Iceberg table
    Load(LoadArgs),
    /// Show an Iceberg table's history, roll it back, or make one from a Hive table
    #[command(subcommand)]
    Table(TableCommand),
    /// Print the findings of a query, load or crawl
    Why(WhyArgs),
    /// Move the clock of a server that was started with --test-clock
    #[command(subcommand)]
    Clock(ClockCommand),
}

impl ClientCommand {
    /// After a signal or a closed pipe, ends the process with the status that shells expect.
    pub async fn run(self) -> Result<()> {
        let outcome = match self {
            Self::Env(connection) => crate::env::run(&connection).await,
            Self::Sql(args) => args.run().await,
            Self::Load(args) => args.run().await,
            Self::Table(command) => command.run().await,
            Self::Why(args) => args.run().await,
            Self::Clock(command) => command.run().await,
        };
        let Err(error) = &outcome else { return outcome };
        match error.downcast_ref::<Interrupted>() {
            Some(signal) => exit(signal.exit_status()),
            None if error.is::<ClosedPipe>() => exit(CLOSED_PIPE_STATUS),
            None => outcome,
        }
    }
}
