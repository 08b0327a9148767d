//! The parts of a botocore model that we use. AWS's prose is never read.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Model {
    pub metadata: Metadata,
    pub operations: IndexMap<String, Operation>,
    pub shapes: IndexMap<String, Shape>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub protocol: String,
    pub json_version: Option<String>,
    pub service_id: String,
    pub xml_namespace: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    pub http: Http,
    pub input: Option<Member>,
    pub output: Option<Member>,
    pub http_checksum: Option<HttpChecksum>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Http {
    pub method: String,
    pub request_uri: String,
    pub response_code: Option<u16>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HttpChecksum {
    pub request_algorithm_member: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Shape {
    #[serde(rename = "type")]
    pub kind: String,
    pub members: IndexMap<String, Member>,
    pub required: Vec<String>,
    pub payload: Option<String>,
    pub member: Option<Member>,
    pub key: Option<Member>,
    pub value: Option<Member>,
    pub flattened: bool,
    pub document: bool,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub pattern: Option<String>,
    #[serde(rename = "enum")]
    pub one_of: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Member {
    pub shape: String,
    pub location: Option<String>,
    pub location_name: Option<String>,
    pub streaming: bool,
}

impl Model {
    pub fn load(models: &Path, service: &str) -> Result<Self> {
        let folder = models.join(service);
        let versions =
            fs::read_dir(&folder).with_context(|| format!("no model in {}", folder.display()))?;
        let newest =
            versions.flatten().map(|version| version.path()).max().context("no version")?;
        let file = flate2::read::GzDecoder::new(File::open(newest.join("service-2.json.gz"))?);
        Ok(serde_json::from_reader(BufReader::new(file))?)
    }

    pub fn shape_of(&self, member: Option<&Member>) -> Option<&Shape> {
        member.map(|member| &self.shapes[&member.shape])
    }
}

/// `SSEKMSKeyId` becomes `ssekms_key_id`.
pub fn snake_case(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let mut snake = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let after_small = at > 0 && !letters[at - 1].is_uppercase();
        let before_small = at > 1 && letters.get(at + 1).is_some_and(|next| next.is_lowercase());
        if letter.is_uppercase() && (after_small || before_small) && !snake.ends_with('_') {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}
