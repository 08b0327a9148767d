//! What a statement gives: a tag, or rows.
//!
//! A query takes a turn on the engine for each helping of its rows and none in between, so a client
//! that stops reading, or a cursor that stays open, keeps nobody waiting.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use lakeyard_engine::Engine;
use lakeyard_sql::{Error, OutputColumn, Result, Type};

/// A helping ends at the batch that reaches either.
const HELPING_ROWS: usize = 32 << 10;
const HELPING_BYTES: usize = 4 << 20;

pub enum Outcome {
    Done(Tag),
    Rows(Rows),
}

impl Outcome {
    pub(crate) fn done(command: &'static str) -> Self {
        Self::Done(Tag { command, count: None })
    }

    pub(crate) fn counted(command: &'static str, count: u64) -> Self {
        Self::Done(Tag { command, count: Some(count) })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Tag {
    pub command: &'static str,
    pub count: Option<u64>,
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.command, self.count) {
            ("INSERT", Some(count)) => write!(f, "INSERT 0 {count}"),
            (command, Some(count)) => write!(f, "{command} {count}"),
            (command, None) => f.write_str(command),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Description {
    pub parameters: Vec<Type>,
    /// `None` if the statement gives no rows.
    pub columns: Option<Arc<[OutputColumn]>>,
}

impl Description {
    /// For a statement that tells nothing of its parameters' types.
    pub(crate) fn new(declared: &[Option<Type>], columns: Option<Arc<[OutputColumn]>>) -> Self {
        let parameters = declared.iter().map(|ty| ty.clone().unwrap_or(Type::VARCHAR)).collect();
        Self { parameters, columns }
    }
}

#[derive(Clone, Debug)]
pub struct Notice {
    pub severity: &'static str,
    pub sqlstate: &'static str,
    pub message: String,
}

pub struct Rows {
    pub columns: Arc<[OutputColumn]>,
    command: &'static str,
    given: u64,
    ready: VecDeque<RecordBatch>,
    rest: Rest,
}

enum Rest {
    None,
    Waiting(Arc<Engine>, SendableRecordBatchStream),
    /// The query failed or was stopped, which must not look like its end.
    Lost,
}

type Helping = (VecDeque<RecordBatch>, Option<SendableRecordBatchStream>);

async fn helping(mut stream: SendableRecordBatchStream) -> Result<Helping> {
    let (mut batches, mut rows, mut bytes) = (VecDeque::new(), 0, 0);
    while rows < HELPING_ROWS && bytes < HELPING_BYTES {
        let Some(batch) = stream.try_next().await? else { return Ok((batches, None)) };
        rows += batch.num_rows();
        bytes += batch.get_array_memory_size();
        batches.push_back(batch);
    }
    Ok((batches, Some(stream)))
}

pub(crate) fn text_columns(names: &[&str]) -> Vec<OutputColumn> {
    let column =
        |name: &&str| OutputColumn { name: (*name).to_owned(), is_named: true, ty: Type::VARCHAR };
    names.iter().map(column).collect()
}

impl Rows {
    pub fn ready(
        command: &'static str,
        columns: Vec<OutputColumn>,
        batches: Vec<RecordBatch>,
    ) -> Self {
        Self { columns: columns.into(), command, given: 0, ready: batches.into(), rest: Rest::None }
    }

    pub fn texts(
        command: &'static str,
        names: &[&str],
        rows: Vec<Vec<Option<String>>>,
    ) -> Result<Self> {
        let column = |(at, name): (usize, &&str)| {
            let cells = rows.iter().map(|row| row.get(at).and_then(Option::as_deref));
            (name.to_string(), Arc::new(cells.collect::<StringViewArray>()) as ArrayRef)
        };
        let batch = RecordBatch::try_from_iter(names.iter().enumerate().map(column))?;
        Ok(Self::ready(command, text_columns(names), vec![batch]))
    }

    /// Starts the plan, and returns with its first helping.
    pub(crate) async fn start(
        engine: &Arc<Engine>,
        plan: LogicalPlan,
        columns: Vec<OutputColumn>,
    ) -> Result<Self> {
        let first = engine.run(|run| async move { helping(run.stream(&plan).await?).await });
        let first = first.await??;
        let mut rows = Self::ready("SELECT", columns, Vec::new());
        rows.serve(engine.clone(), first);
        Ok(rows)
    }

    fn serve(&mut self, engine: Arc<Engine>, (ready, rest): Helping) {
        self.ready = ready;
        self.rest = rest.map_or(Rest::None, |stream| Rest::Waiting(engine, stream));
    }

    /// Counts the rows given so far.
    pub fn tag(&self) -> Tag {
        let is_counted = matches!(self.command, "SELECT" | "FETCH");
        Tag { command: self.command, count: is_counted.then_some(self.given) }
    }

    pub(crate) fn given(&self) -> u64 {
        self.given
    }

    /// All that is left, as the rows of another command.
    pub(crate) fn take_rest(&mut self, command: &'static str) -> Self {
        let (ready, columns) = (std::mem::take(&mut self.ready), self.columns.clone());
        Self {
            columns,
            command,
            given: 0,
            ready,
            rest: std::mem::replace(&mut self.rest, Rest::None),
        }
    }

    /// Never an empty batch.
    pub(crate) async fn next(&mut self, rows_max: usize) -> Result<Option<RecordBatch>> {
        loop {
            while let Some(mut batch) = self.ready.pop_front() {
                let (rows, wanted) = (batch.num_rows(), rows_max.max(1));
                if rows > wanted {
                    self.ready.push_front(batch.slice(wanted, rows - wanted));
                    batch = batch.slice(0, wanted);
                }
                if rows > 0 {
                    self.given += batch.num_rows() as u64;
                    return Ok(Some(batch));
                }
            }
            if matches!(self.rest, Rest::None) {
                return Ok(None);
            }
            let Rest::Waiting(engine, stream) = std::mem::replace(&mut self.rest, Rest::Lost)
            else {
                return Err(Error::state("55000", "the query behind these rows was stopped"));
            };
            let more = engine.run(|_| helping(stream)).await??;
            self.serve(engine, more);
        }
    }
}
