//! `lakeyard env`: shell commands that point any AWS client, and psql, at the server.

use anyhow::Result;

use crate::connection::Connection;
use crate::terminal::print;
use crate::warehouse::{DEFAULT_DATABASE, Login};

/// Settings that would make a client use other keys.
const UNSET: [&str; 4] =
    ["AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN", "AWS_PROFILE", "AWS_DEFAULT_PROFILE"];

pub async fn run(connection: &Connection) -> Result<()> {
    let client = connection.client()?;
    client.check_health().await?;
    let (endpoint, signer) = (client.endpoint(), &client.signer);
    let mut exports = vec![
        ("AWS_ENDPOINT_URL", endpoint.as_str()),
        // A config file can turn this on, and the client would then go to AWS.
        ("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "false"),
        ("AWS_ACCESS_KEY_ID", &signer.access_key_id),
        ("AWS_SECRET_ACCESS_KEY", &signer.secret),
        ("AWS_REGION", &signer.region),
        ("AWS_DEFAULT_REGION", &signer.region),
    ];
    exports.extend(signer.token.as_deref().map(|token| ("AWS_SESSION_TOKEN", token)));

    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let mut unset = UNSET.map(String::from).to_vec();
    unset.extend(names.filter(|name| is_service_endpoint(name)));
    let own = connection.own_server(&client);
    let ca_file = own.as_ref().and_then(|file| Some(file.ca_file.as_ref()?.to_str()?.to_owned()));
    exports.extend(ca_file.as_deref().map(|path| ("PGSSLROOTCERT", path)));
    let admin = own.map(|file| Login::admin(&client, file));
    let port = admin.as_ref().map_or(0, |admin| admin.port).to_string();
    if let Some(Login { host, user, password, .. }) = &admin {
        let names = ["PGHOST", "PGPORT", "PGUSER", "PGPASSWORD", "PGDATABASE"];
        exports.extend(names.into_iter().zip([host, &port, user, password, DEFAULT_DATABASE]));
        // Either would win over the host.
        unset.extend(["PGHOSTADDR", "PGSERVICE"].map(String::from));
    }
    let mut script = format!("unset {}\n", unset.join(" "));
    for (name, value) in exports {
        script += &format!("export {name}={}\n", shell_quoted(value));
    }
    print(script).await
}

/// A variable such as `AWS_ENDPOINT_URL_S3`, which wins over the general endpoint.
fn is_service_endpoint(name: &str) -> bool {
    name.starts_with("AWS_ENDPOINT_URL_")
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

pub fn shell_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
