//! Finds the server. `AWS_*` variables are never read, so no request can reach AWS by accident.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use lakeyard_base::arn::DEFAULT_REGION;
use lakeyard_protocol::Signer;
use lakeyard_store::DataFolder;
use serde::{Deserialize, Serialize};

use crate::client::Client;

/// The data folder when none is named.
pub const DEFAULT_DATA: &str = "lakeyard-data";

/// Where a server listens, and its root keys: a private JSON file in its data folder.
#[derive(Clone, Serialize, Deserialize)]
pub struct ServerFile {
    pub endpoint: String,
    pub access_key_id: String,
    pub secret_access_key: String,
    pub db_password: String,
    pub pg_port: u16,
    /// The authority that signed the certificate on that port.
    #[serde(default)]
    pub ca_file: Option<PathBuf>,
}

impl ServerFile {
    pub const NAME: &str = "server.json";

    pub(crate) fn signer(&self, region: &str) -> Signer {
        Signer {
            access_key_id: self.access_key_id.clone(),
            secret: self.secret_access_key.clone(),
            token: None,
            region: region.into(),
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Finding the server")]
pub struct Connection {
    /// The server's data folder, which holds its address and root keys
    #[arg(long, env = "LAKEYARD_DATA", default_value = DEFAULT_DATA, value_name = "DIR")]
    data: PathBuf,
    /// The server's address, such as http://127.0.0.1:4566
    #[arg(long, env = "LAKEYARD_ENDPOINT", value_name = "URL")]
    endpoint: Option<String>,
    /// The region to work in
    #[arg(long, env = "LAKEYARD_REGION", default_value = DEFAULT_REGION)]
    region: String,
    /// An access key to use in place of the root key
    #[arg(long, env = "LAKEYARD_ACCESS_KEY_ID", value_name = "ID")]
    access_key_id: Option<String>,
    /// Its secret. Prefer the variable: other users can see a flag
    #[arg(long, env = "LAKEYARD_SECRET_ACCESS_KEY", hide_env_values = true, value_name = "SECRET")]
    secret_access_key: Option<String>,
    /// Its session token, if it is temporary
    #[arg(long, env = "LAKEYARD_SESSION_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    session_token: Option<String>,
}

impl Connection {
    /// The data folder is read only for what the flags leave out.
    pub(crate) fn client(&self) -> Result<Client> {
        let signer = match (&self.access_key_id, &self.secret_access_key, &self.session_token) {
            (Some(id), Some(secret), token) => Signer {
                access_key_id: id.clone(),
                secret: secret.clone(),
                token: token.clone(),
                region: self.region.clone(),
            },
            (None, None, None) => self.server_file()?.signer(&self.region),
            _ => bail!("set both LAKEYARD_ACCESS_KEY_ID and LAKEYARD_SECRET_ACCESS_KEY, or no key"),
        };
        match &self.endpoint {
            Some(endpoint) => Client::new(endpoint, signer, self.how_to_start()),
            None => Client::new(&self.server_file()?.endpoint, signer, self.how_to_start()),
        }
    }

    /// The data folder's file, if the client calls that server with its root key.
    pub(crate) fn own_server(&self, client: &Client) -> Option<ServerFile> {
        self.server_file().ok().filter(|file| {
            file.endpoint == client.endpoint() && file.access_key_id == client.signer.access_key_id
        })
    }

    /// A path in the data folder, unless no server has made that folder its own.
    pub(crate) fn path_in_data(&self, name: &str) -> Option<PathBuf> {
        self.data.join(ServerFile::NAME).exists().then(|| self.data.join(name))
    }

    fn server_file(&self) -> Result<ServerFile> {
        let unreadable = || format!("cannot read {}", self.data.join(ServerFile::NAME).display());
        let text = DataFolder::read_private(&self.data, ServerFile::NAME);
        let Some(text) = text.with_context(unreadable)? else {
            bail!(
                "no server has run on the data folder {}. {}, or name another's folder with \
                 --data, or give --endpoint with LAKEYARD_ACCESS_KEY_ID and \
                 LAKEYARD_SECRET_ACCESS_KEY",
                self.data.display(),
                self.how_to_start()
            );
        };
        serde_json::from_str(&text).with_context(unreadable)
    }

    fn how_to_start(&self) -> String {
        let flag = match self.data.to_string_lossy().as_ref() {
            DEFAULT_DATA => String::new(),
            data => format!(" --data {}", crate::env::shell_quoted(data)),
        };
        format!("Start a server with `lakeyard serve{flag}`")
    }
}
