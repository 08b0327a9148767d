//! Fills a new table from objects in S3. As on AWS, what is not a valid item is skipped, and the
//! import then ends as failed, with the table and the other items kept. Findings say what and where.

use std::io::{self, BufRead, BufReader, Read};

use bytes::{Buf, Bytes};
use lakeyard_base::{Caller, Finding, FindingKind, Findings, S3Url};
use lakeyard_protocol::wire::Node;
use lakeyard_store::{Body, Record, Report, StoreError, Transaction};
use serde::{Deserialize, Serialize};

use super::{Job, Progress, end_loading, interrupted, unfinished};
use crate::error::{DynamoError, Result, invalid};
use crate::item::ion;
use crate::table::{Table, Target};
use crate::write::{Intent, Verb};
use crate::{Attribute, DynamoDb, Item, Kind};

const OBJECTS_MAX: usize = 50_000;
/// Enough for the largest item in its longest spelling.
const LINE_BYTES_MAX: u64 = 16 << 20;
const CHUNK_BYTES: u64 = 1 << 20;

/// Keyed by its region and its id. Its progress counts all the items read and the objects' bytes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Import {
    pub progress: Progress,
    /// As it was created.
    pub table: Table,
    pub bucket: String,
    pub bucket_owner: Option<String>,
    pub prefix: Option<String>,
    /// These two are as the API spells them.
    pub format: String,
    pub compression: String,
    pub delimiter: Option<String>,
    pub header: Option<Vec<String>>,
    pub imported: i64,
    pub errors: i64,
}

impl Record for Import {
    const SPACE: &'static str = "dynamodb.import";
}

/// Each record's line and its item. An error of reading ends them.
type Records = Box<dyn Iterator<Item = io::Result<(u64, Result<Item>)>>>;

impl Import {
    pub fn arn(&self) -> String {
        format!("{}/import/{}", self.progress.table_arn, self.progress.id)
    }

    pub fn run(mut self, job: &Job, caller: &Caller) -> Result<()> {
        let findings = Findings::default();
        let loaded = self.load(job, caller, &findings);
        let is_kept = loaded.is_ok();
        let failure = loaded.err().or((self.errors > 0).then(|| {
            let message = format!(
                "Some of the items failed validation checks and were not imported. `lakeyard why {}` has the details.",
                self.progress.id
            );
            DynamoError::Refused("ItemValidationError", message)
        }));
        self.progress.end(failure.as_ref(), job.dynamo.now());
        let report =
            Report { owner: caller.principal.owner_id().into(), findings: findings.to_vec() };
        job.write(move |dynamo, transaction| {
            transaction.put(&Report::key(&self.progress.region, &self.progress.id), &report)?;
            transaction.put(&self.progress.key(), &self)?;
            end_loading(dynamo, transaction, self.table.id(), is_kept)
        })?;
        failure.filter(DynamoError::is_internal).map_or(Ok(()), Err)
    }

    fn objects(&self, dynamo: &DynamoDb, caller: &Caller) -> Result<Vec<(String, Body)>> {
        let (snapshot, s3) = (dynamo.store.snapshot(), &dynamo.s3);
        let prefix = S3Url::new(&self.bucket, self.prefix.as_deref().unwrap_or_default());
        let objects = s3
            .list(&snapshot, caller, &prefix)?
            .take(OBJECTS_MAX + 1)
            .collect::<Result<Vec<_>, _>>()?;
        if objects.len() > OBJECTS_MAX {
            return Err(invalid(format!("An import takes at most {OBJECTS_MAX} objects.")));
        }
        let filled = objects.iter().filter(|object| object.size > 0);
        filled
            .map(|object| Ok((object.url.to_string(), s3.open(&snapshot, caller, object)?)))
            .collect()
    }

    fn load(&mut self, job: &Job, caller: &Caller, findings: &Findings) -> Result<()> {
        let target = Target { table: self.table.clone().into(), site: 0 };
        for (url, body) in self.objects(&job.dynamo, caller)? {
            self.progress.size += body.size() as i64;
            let records =
                self.records(body).unwrap_or_else(|error| Box::new([Err(error)].into_iter()));
            let mut is_readable = true;
            let mut entries = records
                .take_while(|record| std::mem::replace(&mut is_readable, record.is_ok()))
                .filter_map(|record| {
                    let finding = match record {
                        Err(error)
                            if error.get_ref().is_some_and(|cause| cause.is::<StoreError>()) =>
                        {
                            return Some(Err(StoreError::from(error).into()));
                        }
                        Err(error) => Finding::new(
                            FindingKind::SkippedFile,
                            format!("The rest of it cannot be read: {error}"),
                        ),
                        Ok((line, item)) => {
                            self.progress.count += 1;
                            match item.and_then(|item| {
                                Intent::new(String::new(), Verb::Put, item).against(target.clone())
                            }) {
                                Ok(write) => {
                                    self.imported += 1;
                                    return Some(Ok((write.key, write.intent.subject)));
                                }
                                Err(error) => {
                                    Finding::new(FindingKind::SkippedRows, error.to_string())
                                        .line(line)
                                }
                            }
                        }
                    };
                    self.errors += 1;
                    findings.add(finding.file(&url));
                    None
                });
            job.fill(target.table.id(), &mut entries)?;
        }
        Ok(())
    }

    fn records(&self, body: Body) -> io::Result<Records> {
        let stored = BodyReader { body, offset: 0, chunk: Bytes::new() };
        let source: Box<dyn Read> = match self.compression.as_str() {
            "GZIP" => Box::new(flate2::read::MultiGzDecoder::new(stored)),
            "ZSTD" => Box::new(zstd::Decoder::new(stored)?),
            _ => Box::new(stored),
        };
        match self.format.as_str() {
            "CSV" => self.rows(source),
            "ION" => Ok(lines(source, ion::read_item)),
            _ => Ok(lines(source, json_item)),
        }
    }

    /// Every column is a string, unless it is part of a key. An empty one is left out.
    fn rows(&self, source: Box<dyn Read>) -> io::Result<Records> {
        let delimiter =
            self.delimiter.as_ref().and_then(|text| text.bytes().next()).unwrap_or(b',');
        let mut builder = csv::ReaderBuilder::new();
        let mut reader = builder
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(source.take(0));
        let mut rows = std::iter::from_fn(move || {
            let mut row = csv::StringRecord::new();
            reader.get_mut().set_limit(LINE_BYTES_MAX);
            match reader.read_record(&mut row) {
                _ if reader.get_ref().limit() == 0 => Some(Err(too_long())),
                Ok(is_read) => is_read.then_some(Ok(row)),
                Err(error) => Some(Err(match error.into_kind() {
                    csv::ErrorKind::Io(error) => error,
                    _ => io::Error::other("it is not UTF-8"),
                })),
            }
        });
        let header = match &self.header {
            Some(header) => header.clone(),
            None => rows.next().transpose()?.iter().flatten().map(str::to_owned).collect(),
        };
        let keys = self.table.attribute_definitions();
        let kind = |name: &String| {
            Kind::named(&keys.iter().find(|it| it.attribute_name == *name)?.attribute_type)
        };
        let columns: Vec<_> = header.iter().map(|name| (name.clone(), kind(name))).collect();
        Ok(Box::new(rows.map(move |row| {
            let row = row?;
            Ok((row.position().map_or(0, csv::Position::line), row_item(&columns, &row)))
        })))
    }
}

fn row_item(columns: &[(String, Option<Kind>)], row: &csv::StringRecord) -> Result<Item> {
    if row.len() != columns.len() {
        return Err(invalid("The row does not have as many columns as the header"));
    }
    let cells = columns.iter().zip(row).filter(|(_, text)| !text.is_empty());
    let cells = cells.map(|((name, kind), text)| {
        Ok((name.clone(), Attribute::scalar(kind.unwrap_or(Kind::String), text)?))
    });
    Item::of(cells.collect::<Result<_>>()?)
}

fn json_item(line: &[u8]) -> Result<Item> {
    match serde_json::from_slice(line) {
        Ok(Node::Object(mut members)) if members.len() == 1 && members[0].0 == "Item" => {
            Item::from_json(members.remove(0).1)
        }
        _ => Err(invalid("The line is not a JSON object with the member Item")),
    }
}

fn too_long() -> io::Error {
    io::Error::other(format!("a record is longer than {LINE_BYTES_MAX} bytes"))
}

fn lines(source: Box<dyn Read>, read: fn(&[u8]) -> Result<Item>) -> Records {
    let (mut source, mut number, mut line) = (BufReader::new(source), 0, Vec::new());
    Box::new(std::iter::from_fn(move || {
        loop {
            line.clear();
            number += 1;
            match source.by_ref().take(LINE_BYTES_MAX).read_until(b'\n', &mut line) {
                Err(error) => return Some(Err(error)),
                Ok(0) => return None,
                Ok(length) if length as u64 == LINE_BYTES_MAX => return Some(Err(too_long())),
                Ok(_) if matches!(line.trim_ascii(), b"" | b"$ion_1_0") => {}
                Ok(_) => return Some(Ok((number, read(&line)))),
            }
        }
    }))
}

struct BodyReader {
    body: Body,
    offset: u64,
    chunk: Bytes,
}

impl Read for BodyReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.is_empty() {
            self.chunk = self
                .body
                .read_blocking(self.offset..self.offset + CHUNK_BYTES)
                .map_err(io::Error::other)?;
            self.offset += self.chunk.len() as u64;
        }
        let length = buffer.len().min(self.chunk.len());
        self.chunk.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}

pub fn fail_interrupted(dynamo: &DynamoDb, transaction: &mut Transaction) -> Result<()> {
    for mut import in unfinished(transaction, |import: &Import| import.progress.ended_at.is_none())?
    {
        import.progress.end(Some(&interrupted()), dynamo.now());
        transaction.put(&import.progress.key(), &import)?;
        end_loading(dynamo, transaction, import.table.id(), false)?;
    }
    Ok(())
}
