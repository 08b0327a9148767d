//! A result is one blob of pages. A page is its rows' texts, one after another, in MessagePack.

use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use lakeyard_base::Caller;
use lakeyard_protocol::{Access, Operation, paging};
use lakeyard_redshift::{Rows, Session};
use lakeyard_sql::{Error, Facts, OutputColumn, RedshiftText};
use lakeyard_store::{BlobWriter, Body};

use super::columns::Column;
use super::history::StoredRows;
use super::wire;
use crate::RedshiftApi;
use crate::error::{RedshiftApiError, Result, internal, invalid};

const PAGE_BYTES: usize = 2 << 20;
/// AWS's quotas.
const ROW_BYTES_MAX: usize = 64 << 10;
const RESULT_BYTES_MAX: u64 = 500 << 20;

/// Calls `each` with the texts of every row.
pub fn each_row(
    batch: &RecordBatch,
    columns: &[OutputColumn],
    facts: &Facts,
    mut each: impl FnMut(&[Option<&str>]) -> lakeyard_sql::Result<()>,
) -> lakeyard_sql::Result<()> {
    let writers = batch.columns().iter().zip(columns);
    let writers = writers.map(|(array, column)| RedshiftText::new(array, &column.ty, facts));
    let writers = writers.collect::<lakeyard_sql::Result<Vec<_>>>()?;
    let mut texts = vec![String::new(); writers.len()];
    for row in 0..batch.num_rows() {
        let cells = writers.iter().zip(&mut texts).map(|(writer, text)| {
            text.clear();
            writer.append(row, text).then_some(text.as_str())
        });
        each(&Vec::from_iter(cells))?;
    }
    Ok(())
}

struct Writer {
    blob: BlobWriter,
    page: Vec<u8>,
    page_ends: Vec<u64>,
    text_bytes: u64,
    has_quotas: bool,
}

impl Writer {
    fn add(&mut self, row: &[Option<&str>]) -> lakeyard_sql::Result<()> {
        let bytes: usize = row.iter().flatten().map(|text| text.len()).sum();
        self.text_bytes += bytes as u64;
        if self.has_quotas && bytes > ROW_BYTES_MAX {
            let cause = format!("Packet for query is too large ({bytes} > {ROW_BYTES_MAX})");
            return Err(Error::state("54000", cause));
        } else if self.has_quotas && self.text_bytes > RESULT_BYTES_MAX {
            return Err(Error::state("54000", "Database response exceeded size limit of 500 MB"));
        } else if self.page.len() >= PAGE_BYTES {
            self.end_page()?;
        }
        let mut cells = row.iter();
        cells
            .try_for_each(|cell| rmp_serde::encode::write(&mut self.page, cell))
            .map_err(Error::internal)
    }

    fn end_page(&mut self) -> lakeyard_sql::Result<()> {
        self.blob.write(&self.page).map_err(Error::internal)?;
        self.page_ends.push(self.page_ends.last().unwrap_or(&0) + self.page.len() as u64);
        self.page.clear();
        Ok(())
    }
}

impl RedshiftApi {
    /// The body must be retained by the transaction that records the rows.
    pub(super) async fn store_rows(
        &self,
        session: &mut Session,
        rows: &mut Rows,
    ) -> lakeyard_sql::Result<(StoredRows, Body)> {
        let mut writer = Writer {
            blob: self.store.blob_writer(),
            page: Vec::new(),
            page_ends: Vec::new(),
            text_bytes: 0,
            has_quotas: self.options.aws_quotas,
        };
        while let Some(batch) = session.fetch(rows, usize::MAX).await? {
            let (columns, facts) = (rows.columns.clone(), session.facts());
            let write =
                move || each_row(&batch, &columns, &facts, |row| writer.add(row)).map(|()| writer);
            writer = tokio::task::spawn_blocking(write).await.map_err(Error::internal)??;
        }
        let columns =
            rows.columns.iter().map(|column| Column::new(&column.name, &column.ty)).collect();
        let finish = move || {
            writer.end_page()?;
            let Writer { blob, page_ends, text_bytes, .. } = writer;
            let body = blob.finish().map_err(Error::internal)?;
            Ok((
                StoredRows { columns, content: body.content().clone(), page_ends, text_bytes },
                body,
            ))
        };
        tokio::task::spawn_blocking(finish).await.map_err(Error::internal)?
    }

    async fn page(&self, caller: &Caller, asked: Asked) -> Result<Page> {
        let number: usize = paging::start(asked.token.as_deref())?.unwrap_or_default();
        self.wait_for(caller, &asked.id, asked.wait_seconds).await?;
        let snapshot = self.store.snapshot();
        let (mut statement, part) = self.find(&snapshot, caller, &asked.id)?;
        if statement.is_batch && part.is_none() {
            return invalid(format!(
                "A batch's results are fetched by the id of a sub-statement, such as {}:1.",
                statement.id
            ));
        } else if statement.is_csv != asked.is_csv {
            return invalid(
                "GetStatementResult fetches results in JSON, and GetStatementResultV2 those in CSV.",
            );
        }
        let part = statement.parts.swap_remove(part.unwrap_or_default());
        let Some(stored) = part.result.filter(|_| statement.status.is_final()) else {
            let cause =
                "Query does not have result. Please check query status with DescribeStatement";
            return Err(RedshiftApiError::NotFound(cause, asked.id));
        };
        let Some(&end) = stored.page_ends.get(number) else {
            return invalid("NextToken is not one that this operation gave.");
        };
        let start = number.checked_sub(1).map_or(0, |before| stored.page_ends[before]);
        let bytes = self.store.open_body(stored.content, &snapshot).read(start..end).await?;
        let next_token = (number + 1 < stored.page_ends.len()).then(|| paging::token(number + 1));
        let total_rows = part.rows.map(u64::cast_signed);
        Ok(Page { columns: stored.columns, bytes, is_first: number == 0, next_token, total_rows })
    }
}

struct Asked {
    id: String,
    token: Option<String>,
    wait_seconds: Option<i64>,
    is_csv: bool,
}

struct Page {
    columns: Vec<Column>,
    bytes: Bytes,
    is_first: bool,
    next_token: Option<String>,
    total_rows: Option<i64>,
}

impl Page {
    fn cells(&self) -> Result<Vec<Option<&str>>> {
        let mut input = rmp_serde::Deserializer::from_read_ref(&self.bytes[..]);
        let cells = std::iter::repeat_with(|| serde::Deserialize::deserialize(&mut input));
        let mut all = Vec::new();
        for cell in cells {
            match cell {
                Ok(cell) => all.push(cell),
                Err(rmp_serde::decode::Error::InvalidMarkerRead(_)) => break,
                Err(error) => return Err(internal(error)),
            }
        }
        Ok(all)
    }

    fn metadata(&self) -> Option<Vec<wire::ColumnMetadata>> {
        Some(self.columns.iter().map(Column::to_wire).collect())
    }
}

impl Operation<RedshiftApi> for wire::GetStatementResultRequest {
    fn access(&self, api: &RedshiftApi, caller: &Caller) -> Result<Vec<Access>> {
        Ok(vec![api.on_statement("redshift-data:GetStatementResult", caller, &self.id)])
    }

    async fn run(self, api: &Arc<RedshiftApi>, caller: &Caller) -> Result<Self::Response> {
        let Self { id, next_token: token, wait_time_seconds: wait_seconds } = self;
        let page = api.page(caller, Asked { id, token, wait_seconds, is_csv: false }).await?;
        let record = |row: &[Option<&str>]| {
            page.columns.iter().zip(row).map(|(column, text)| column.field(*text)).collect()
        };
        Ok(wire::GetStatementResultResponse {
            records: page.cells()?.chunks(page.columns.len().max(1)).map(record).collect(),
            column_metadata: page.metadata(),
            total_num_rows: page.total_rows,
            next_token: page.next_token,
        })
    }
}

impl Operation<RedshiftApi> for wire::GetStatementResultV2Request {
    fn access(&self, api: &RedshiftApi, caller: &Caller) -> Result<Vec<Access>> {
        Ok(vec![api.on_statement("redshift-data:GetStatementResult", caller, &self.id)])
    }

    async fn run(self, api: &Arc<RedshiftApi>, caller: &Caller) -> Result<Self::Response> {
        let Self { id, next_token: token, wait_time_seconds: wait_seconds } = self;
        let page = api.page(caller, Asked { id, token, wait_seconds, is_csv: true }).await?;
        let mut csv = String::new();
        if page.is_first {
            lakeyard_base::csv_row(&mut csv, page.columns.iter().map(|column| Some(&column.name)));
            csv += "\r\n";
        }
        for row in page.cells()?.chunks(page.columns.len().max(1)) {
            let texts = page.columns.iter().zip(row);
            lakeyard_base::csv_row(
                &mut csv,
                texts.map(|(column, text)| Some(column.csv_text((*text)?))),
            );
            csv += "\r\n";
        }
        Ok(wire::GetStatementResultV2Response {
            records: vec![wire::QueryRecords { csv_records: Some(csv) }],
            column_metadata: page.metadata(),
            total_num_rows: page.total_rows,
            result_format: Some("CSV".into()),
            next_token: page.next_token,
        })
    }
}
