//! Redshift's manifests: JSON files that list the files of a COPY or of an external table.

use lakeyard_base::{Caller, Finding, FindingKind, Findings, S3Url};
use lakeyard_s3::{ObjectInfo, S3, S3Error};
use lakeyard_store::Snapshot;
use serde_json::Value;

const MANIFEST_BYTES_MAX: u64 = 64 << 20;

pub enum ManifestError {
    /// What is wrong, in words that follow the manifest's name.
    Invalid(String),
    S3(S3Url, S3Error),
}

/// Reads manifests as a caller, in one snapshot.
pub struct Manifests<'a> {
    pub s3: &'a S3,
    pub snapshot: &'a Snapshot,
    pub caller: &'a Caller,
    pub findings: &'a Findings,
    /// Whether each entry must state its file's length.
    pub needs_lengths: bool,
}

impl Manifests<'_> {
    /// In the manifest's order, and twice if it lists them twice. It waits for the disk.
    pub fn files(&self, manifest: &ObjectInfo) -> Result<Vec<ObjectInfo>, ManifestError> {
        use ManifestError::Invalid;
        if manifest.size > MANIFEST_BYTES_MAX {
            return Err(Invalid(format!("is larger than {} MiB", MANIFEST_BYTES_MAX >> 20)));
        }
        let body = self.s3.open(self.snapshot, self.caller, manifest);
        let bytes = body.and_then(|body| Ok(body.read_blocking(0..body.size())?));
        let bytes = bytes.map_err(|error| ManifestError::S3(manifest.url.clone(), error))?;
        let json: Value = serde_json::from_slice(&bytes)
            .map_err(|error| Invalid(format!("is not in correct JSON format: {error}")))?;
        let entries = json["entries"].as_array();
        let entries = entries.ok_or_else(|| Invalid("has no list of \"entries\"".into()))?;
        entries.iter().zip(1..).filter_map(|(it, at)| self.file(it, at).transpose()).collect()
    }

    fn file(&self, entry: &Value, number: usize) -> Result<Option<ObjectInfo>, ManifestError> {
        let invalid = |what: &str| ManifestError::Invalid(format!("has {what} in entry {number}"));
        let url = entry["url"].as_str().and_then(|url| url.parse::<S3Url>().ok());
        let url = url.ok_or_else(|| invalid("no \"url\" of the form s3://bucket/key"))?;
        let is_mandatory = match &entry["mandatory"] {
            Value::Null => false,
            other => {
                other.as_bool().ok_or_else(|| invalid("a \"mandatory\" that is no boolean"))?
            }
        };
        let length = entry["meta"]["content_length"].as_u64();
        if self.needs_lengths && length.is_none() {
            return Err(invalid("no \"meta\" with a \"content_length\""));
        }
        match self.s3.head(self.snapshot, self.caller, &url) {
            Ok(file) if self.needs_lengths && length != Some(file.size) => Err(invalid(&format!(
                "a \"content_length\" other than the {} bytes of {url}",
                file.size
            ))),
            Ok(file) => Ok(Some(file)),
            Err(S3Error::NoSuchKey(_)) if !is_mandatory => {
                let cause = "The manifest lists the file, but it does not exist";
                let finding = Finding::new(FindingKind::SkippedFile, cause).file(url.to_string());
                self.findings
                    .add(finding.fix("Give its entry \"mandatory\": true to fail instead"));
                Ok(None)
            }
            Err(error) => Err(ManifestError::S3(url, error)),
        }
    }
}
