//! Writes a table to S3 as gzipped lines, with AWS's two manifests. All the objects become visible
//! in the transaction that completes the export.

use std::io::{BufWriter, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::SecondsFormat;
use flate2::Compression;
use flate2::write::GzEncoder;
use lakeyard_base::{Caller, S3Url, UnixMillis, id};
use lakeyard_s3::{NewObject, ObjectWriter};
use lakeyard_store::{Record, Snapshot, StoreError, Transaction};
use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Job, Progress, interrupted, unfinished};
use crate::error::Result;
use crate::history::{Difference, Moment};
use crate::item::ion;
use crate::table::KeySchema;
use crate::{Attribute, Item};

/// A data file ends once it has this much before compression.
const FILE_BYTES_MAX: usize = 128 << 20;

/// Keyed by its region and its id.
#[derive(Clone, Serialize, Deserialize)]
pub struct Export {
    pub progress: Progress,
    pub bucket: String,
    pub bucket_owner: Option<String>,
    pub prefix: Option<String>,
    pub is_ion: bool,
    /// The moment that it shows, or the end of its period.
    pub time: UnixMillis,
    pub increment: Option<Increment>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Increment {
    pub from: UnixMillis,
    pub has_old_images: bool,
}

impl Increment {
    pub fn view(self) -> &'static str {
        if self.has_old_images { "NEW_AND_OLD_IMAGES" } else { "NEW_IMAGE" }
    }
}

impl Record for Export {
    const SPACE: &'static str = "dynamodb.export";
}

/// What an export reads.
pub struct Source {
    pub snapshot: Snapshot,
    pub keys: KeySchema,
    pub moment: Moment,
    /// For an incremental export, the start of its period.
    pub earlier: Option<Moment>,
}

/// A line of a data file: names, each with an item.
type Line = Vec<(&'static str, Item)>;

struct Digesting(ObjectWriter, Md5);

impl Write for Digesting {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let written = self.0.write(bytes)?;
        self.1.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}

impl Export {
    pub fn arn(&self) -> String {
        format!("{}/export/{}", self.progress.table_arn, self.progress.id)
    }

    pub fn format(&self) -> &'static str {
        if self.is_ion { "ION" } else { "DYNAMODB_JSON" }
    }

    pub fn kind(&self) -> &'static str {
        if self.increment.is_some() { "INCREMENTAL_EXPORT" } else { "FULL_EXPORT" }
    }

    fn root(&self) -> String {
        match self.prefix.as_deref().map(|prefix| prefix.trim_end_matches('/')) {
            None | Some("") => "AWSDynamoDB".into(),
            Some(prefix) => format!("{prefix}/AWSDynamoDB"),
        }
    }

    /// The key of one of its own objects.
    pub fn key(&self, name: &str) -> String {
        format!("{}/{}/{name}", self.root(), self.progress.id)
    }

    pub fn run(mut self, job: &Job, caller: &Caller, source: &Source) -> Result<()> {
        let mut failed = self.clone();
        let completed = self.write_objects(job, caller, source).and_then(|objects| {
            job.write(move |_, transaction| {
                objects.into_iter().try_for_each(|object| object.commit(transaction).map(drop))?;
                Ok(transaction.put(&self.progress.key(), &self)?)
            })
        });
        let Err(error) = completed else { return Ok(()) };
        failed.progress.end(Some(&error), job.dynamo.now());
        job.write(move |_, transaction| Ok(transaction.put(&failed.progress.key(), &failed)?))?;
        if error.is_internal() { Err(error) } else { Ok(()) }
    }

    fn write_objects(
        &mut self,
        job: &Job,
        caller: &Caller,
        source: &Source,
    ) -> Result<Vec<NewObject>> {
        let open = |bucket: &str, key: &str| job.dynamo.s3.writer(caller, S3Url::new(bucket, key));
        let mut objects = vec![open(&self.bucket, &self.key("_started"))?.finish()?];
        let (mut lines, mut listing) = (source.lines(self.increment).peekable(), String::new());
        while listing.is_empty() || lines.peek().is_some() {
            let name = format!(
                "data/{}.{}.gz",
                id::capitals(26).to_lowercase(),
                if self.is_ion { "ion" } else { "json" }
            );
            // Incremental exports share one folder of data.
            let key = if self.increment.is_some() {
                format!("{}/{name}", self.root())
            } else {
                self.key(&name)
            };
            let (count, Digesting(writer, md5)) =
                self.write_data(&mut lines, open(&self.bucket, &key)?)?;
            let md5 = md5.finalize();
            let entry = json!({ "itemCount": count, "md5Checksum": BASE64_STANDARD.encode(md5), "etag": hex::encode(md5), "dataFileS3Key": key });
            listing += &format!("{entry}\n");
            objects.push(writer.finish()?);
        }
        self.progress.end(None, job.dynamo.now());
        for (name, text) in [("manifest-files", listing), ("manifest-summary", self.summary())] {
            for (ending, text) in [("md5", hex::encode(Md5::digest(&text))), ("json", text)] {
                let mut writer = open(&self.bucket, &self.key(&format!("{name}.{ending}")))?;
                writer.write_all(text.as_bytes()).map_err(StoreError::from)?;
                objects.push(writer.finish()?);
            }
        }
        Ok(objects)
    }

    /// Writes one file, and returns how many lines it has.
    fn write_data(
        &mut self,
        lines: &mut impl Iterator<Item = Result<Line>>,
        writer: ObjectWriter,
    ) -> Result<(i64, Digesting)> {
        let mut file =
            BufWriter::new(GzEncoder::new(Digesting(writer, Md5::new()), Compression::fast()));
        let (mut count, mut bytes, mut text) = (0, 0, Vec::new());
        while bytes < FILE_BYTES_MAX {
            let Some(line) = lines.next().transpose()? else { break };
            text.clear();
            text.extend_from_slice(if self.is_ion { b"$ion_1_0 {" } else { b"{" });
            for (at, (name, item)) in line.iter().enumerate() {
                let (comma, quote) =
                    (if at == 0 { "" } else { "," }, if self.is_ion { "" } else { "\"" });
                text.extend([comma, quote, name, quote, ":"].concat().bytes());
                if self.is_ion {
                    ion::write(item.value(), &mut text)
                } else {
                    item.value().write_untyped(&mut text)
                }
                self.progress.size += item.size() as i64;
            }
            text.extend_from_slice(b"}\n");
            file.write_all(&text).map_err(StoreError::from)?;
            (count, bytes) = (count + 1, bytes + text.len());
        }
        self.progress.count += count;
        let finished =
            file.into_inner().map_err(|error| error.into_error()).and_then(GzEncoder::finish);
        Ok((count, finished.map_err(StoreError::from)?))
    }

    fn summary(&self) -> String {
        let time = |time: UnixMillis| time.utc().to_rfc3339_opts(SecondsFormat::Millis, true);
        let mut summary = json!({
            "version": if self.increment.is_some() { "2023-08-01" } else { "2020-06-30" },
            "exportArn": self.arn(),
            "startTime": time(self.progress.started_at),
            "endTime": self.progress.ended_at.map(time),
            "tableArn": self.progress.table_arn,
            "tableId": self.progress.table_uuid,
            "s3Bucket": self.bucket,
            "s3Prefix": self.prefix,
            "s3SseAlgorithm": "AES256",
            "s3SseKmsKeyId": null,
            "manifestFilesS3Key": self.key("manifest-files.json"),
            "billedSizeBytes": self.progress.size,
            "itemCount": self.progress.count,
            "outputFormat": self.format(),
            "exportType": self.kind(),
        });
        match self.increment {
            None => summary["exportTime"] = time(self.time).into(),
            Some(increment) => {
                summary["exportFromTime"] = time(increment.from).into();
                summary["exportToTime"] = time(self.time).into();
                summary["outputView"] = increment.view().into();
            }
        }
        summary.to_string()
    }
}

impl Source {
    fn lines(&self, increment: Option<Increment>) -> Box<dyn Iterator<Item = Result<Line>> + '_> {
        let Some((earlier, increment)) = self.earlier.zip(increment) else {
            return Box::new(
                self.moment.entries(&self.snapshot).map(|entry| Ok(vec![("Item", entry?.1)])),
            );
        };
        Box::new(earlier.differences(&self.snapshot, self.moment).map(move |difference| {
            let Difference { old, new, time } = difference?;
            let micros = Attribute::count(time.0 as usize * 1000);
            let parts = [
                ("Metadata", Some(Item::of(vec![("WriteTimestampMicros".into(), micros)])?)),
                (
                    "Keys",
                    new.as_ref().or(old.as_ref()).map(|item| item.only(|name| self.keys.has(name))),
                ),
                ("NewImage", new),
                ("OldImage", old.filter(|_| increment.has_old_images)),
            ];
            Ok(parts.into_iter().filter_map(|(name, item)| Some((name, item?))).collect())
        }))
    }
}

pub fn fail_interrupted(transaction: &mut Transaction, now: UnixMillis) -> Result<()> {
    for mut export in unfinished(transaction, |export: &Export| export.progress.ended_at.is_none())?
    {
        export.progress.end(Some(&interrupted()), now);
        transaction.put(&export.progress.key(), &export)?;
    }
    Ok(())
}
