//! UNLOAD: streams of rows as files in S3, which all appear in one store transaction, or none.
//!
//! - `syntax`: the statement. `layout`: the files, for the one writer of `lakeyard_tables`.
//! - `text` and `parquet`: their bytes.

mod layout;
mod parquet;
mod syntax;
mod text;

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Arc;

use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{TryStreamExt, stream};
use lakeyard_base::{Finding, S3Url};
use lakeyard_s3::NewObject;
use lakeyard_sql::{Error, Facts, Result, TableColumn, Type};
use lakeyard_store::{Snapshot, StoreError, Transaction};
use lakeyard_tables::is_folder_marker;
use lakeyard_tables::write::{Layout, NewFile, write_files};
use serde_json::{Value, json};

use self::layout::{Files, Shared};
pub use self::syntax::Unload;
use self::syntax::{Existing, Format, Manifest};
use crate::Gateway;
use crate::gateway::{failure, from_s3};
use crate::log::{Kind, Transfer, TransferredFile};

/// An UNLOAD that has passed its checks.
pub struct Unloading(Arc<Files>);

impl Unload {
    /// Checks the query's columns, the authorization and the destination. It writes nothing.
    pub fn begin(
        &self,
        gateway: &Gateway,
        columns: Vec<TableColumn>,
        facts: Facts,
    ) -> Result<Unloading> {
        let caller = gateway.caller(&self.authorization, None)?;
        let files = Files::new(gateway.lake.clone(), caller, self.clone(), columns, facts)?;
        let (unloading, snapshot) = (Unloading(files.into()), gateway.lake.store.snapshot());
        gateway.check_region(&snapshot, &self.prefix, self.region.as_deref())?;
        unloading.check_empty(&snapshot)?;
        Ok(unloading)
    }
}

impl Unloading {
    /// Writes each stream in a task of its own, and commits. Gives what is to be logged.
    pub async fn write(
        self,
        streams: Vec<SendableRecordBatchStream>,
    ) -> Result<(Transfer, Vec<Finding>)> {
        let Files { lake, unload, findings, .. } = &*self.0.clone();
        let (layout, streams) =
            (Arc::new(Shared(self.0.clone())), streams.into_iter().map(|it| self.sliced(it)));
        let (rows, mut written) =
            write_files(layout.clone(), lake.store.clone(), streams.collect()).await?;
        if written.is_empty() && unload.partition_by.is_empty() && unload.format != Format::Json {
            let (url, encoder) = layout.begin(&Vec::new())?;
            let object = encoder.finish()?.0.finish().map_err(|error| from_s3(error, &url))?;
            written.push(NewFile {
                partition: Vec::new(),
                object,
                tally: 0,
                row_groups: Vec::new(),
            });
        }
        let files = Vec::from_iter(written.iter().map(|file| TransferredFile {
            url: file.object.url().to_string(),
            bytes: file.object.size(),
            lines: file.tally + u64::from(unload.has_header),
            errors: 0,
        }));
        let manifest = unload.manifest.map(|kind| self.manifest(kind, &files)).transpose()?;
        let commit = move |transaction: &mut Transaction| {
            self.commit(transaction, written, manifest).map_err(Failed)
        };
        lake.store.write(commit).await.map_err(|Failed(error)| error)?;
        let format = match unload.format {
            Format::Delimited { .. } | Format::FixedWidth(_) => "text",
            Format::Csv { .. } => "csv",
            Format::Json => "json",
            Format::Parquet => "parquet",
        };
        let (location, format) = (unload.prefix.to_string(), format.into());
        let compression = unload.codec.map(|codec| codec.name().into());
        Ok((
            Transfer {
                kind: Kind::Unload,
                location,
                format,
                compression,
                rows,
                files,
                ..Transfer::default()
            },
            findings.to_vec(),
        ))
    }

    fn sliced(&self, batches: SendableRecordBatchStream) -> SendableRecordBatchStream {
        let (files, schema) = (self.0.clone(), batches.schema());
        let slices =
            batches.map_ok(move |batch| stream::iter(files.slices(batch).into_iter().map(Ok)));
        Box::pin(RecordBatchStreamAdapter::new(schema, slices.try_flatten()))
    }

    fn check_empty(&self, snapshot: &Snapshot) -> Result<()> {
        let Files { lake, caller, unload: Unload { prefix, existing, .. }, .. } = &*self.0;
        if *existing != Existing::Refuse {
            return Ok(());
        }
        for object in lake.s3.list(snapshot, caller, prefix).map_err(|it| from_s3(it, prefix))? {
            if !is_folder_marker(&object.map_err(|it| from_s3(it, prefix))?) {
                return Err(failure(
                    "Specified unload destination on S3 is not empty. Consider using a different \
                     bucket / prefix, manually removing the target files in S3, or using the \
                     ALLOWOVERWRITE option.",
                ));
            }
        }
        Ok(())
    }

    fn commit(
        &self,
        transaction: &mut Transaction,
        written: Vec<NewFile<Shared>>,
        manifest: Option<NewObject>,
    ) -> Result<()> {
        let Files { lake, caller, unload, .. } = &*self.0;
        self.check_empty(transaction)?;
        let mut cleaned: BTreeSet<_> =
            written.iter().map(|file| self.0.prefix_of(&file.partition)).collect();
        cleaned.extend(unload.partition_by.is_empty().then(|| unload.prefix.clone()));
        for prefix in cleaned.iter().filter(|_| unload.existing == Existing::Remove) {
            let listed = lake.s3.list(transaction, caller, prefix);
            let urls =
                listed.and_then(|all| all.map(|it| Ok(it?.url)).collect::<Result<Vec<_>, _>>());
            for url in urls.map_err(|error| from_s3(error, prefix))? {
                lake.s3.delete(transaction, caller, &url).map_err(|error| from_s3(error, &url))?;
            }
        }
        for object in written.into_iter().map(|file| file.object).chain(manifest) {
            object.commit(transaction).map_err(|error| from_s3(error, &unload.prefix))?;
        }
        Ok(())
    }

    fn manifest(&self, kind: Manifest, files: &[TransferredFile]) -> Result<NewObject> {
        let Files { lake, caller, unload, columns, .. } = &*self.0;
        let meta = |bytes: u64, lines: u64| match kind {
            Manifest::Plain => json!({ "content_length": bytes }),
            Manifest::Verbose => json!({ "content_length": bytes, "record_count": lines }),
        };
        let entries =
            files.iter().map(|it| json!({ "url": it.url, "meta": meta(it.bytes, it.lines) }));
        let mut manifest = json!({ "entries": Value::from_iter(entries) });
        if kind == Manifest::Verbose {
            let total = |of: fn(&TransferredFile) -> u64| files.iter().map(of).sum();
            manifest["schema"] =
                json!({ "elements": Value::from_iter(columns.iter().map(described)) });
            manifest["meta"] = meta(total(|it| it.bytes), total(|it| it.lines));
            manifest["author"] = json!({ "name": "Amazon Redshift", "version": "1.0.0" });
        }
        let url = S3Url::new(&unload.prefix.bucket, format!("{}manifest", unload.prefix.key));
        let mut writer = lake.s3.writer(caller, url.clone()).map_err(|it| from_s3(it, &url))?;
        writer.write_all(format!("{manifest:#}\n").as_bytes()).map_err(Error::internal)?;
        writer.finish().map_err(|error| from_s3(error, &url))
    }
}

fn described(TableColumn { name, ty }: &TableColumn) -> Value {
    let base = ty.pg_bare_name();
    let ty = match ty.uncollated() {
        Type::Varchar(Some(length)) | Type::Char(length) => {
            json!({ "base": base, "byte_length": length })
        }
        Type::Decimal(precision, scale) => {
            json!({ "base": base, "precision": precision, "scale": scale })
        }
        _ => json!({ "base": base }),
    };
    json!({ "name": name, "type": ty })
}

/// Lets a statement's error pass through a store transaction.
pub(crate) struct Failed(pub Error);

impl From<StoreError> for Failed {
    fn from(error: StoreError) -> Self {
        Self(Error::internal(error))
    }
}
