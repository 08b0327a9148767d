//! What comes before a session: encryption, the start-up message and the password.
//!
//! Logins use MD5, as on Redshift. AWS's driver cannot read PostgreSQL's offer of SCRAM.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use lakeyard_redshift::{Login, Redshift, Visit, Visitor, is_setting};
use lakeyard_sql::Error;
use md5::{Digest, Md5};
use pgwire::messages::PgWireFrontendMessage::{self as Frontend, SslNegotiation};
use pgwire::messages::SslNegotiationMetaMessage as Asked;
use pgwire::messages::response::{GssEncResponse, SslResponse};
use pgwire::messages::startup::{Authentication, NegotiateProtocolVersion, Startup};
use subtle::{Choice, ConstantTimeEq};

use crate::link::{self, Failure, Input, Output, violation};
use crate::tls::Tls;

/// Of each thing that a client says of itself. Anybody can fill the log.
const LOGGED_BYTES_MAX: usize = 250;

pub(crate) enum Greeting {
    /// Its password was right.
    Login(Login, Arc<Visitor>),
    /// A cancel request, which gets no answer.
    Cancel,
}

/// Encrypts the connection if the client asks for that.
pub(crate) async fn negotiate(
    (mut input, mut output): (Input, Output),
    tls: &Tls,
) -> Result<(Input, Output), Failure> {
    let mut asked = input.next().await?.message;
    if let SslNegotiation(Asked::PostgresGss(_)) = asked {
        output.send(GssEncResponse::Refuse);
        output.flush().await?;
        asked = input.next().await?.message;
    }
    if let SslNegotiation(Asked::PostgresSsl(_)) = asked {
        // Anybody on the way could have added bytes that came before the handshake.
        if input.has_unread() {
            return Err(Failure::Gone);
        }
        output.send(SslResponse::Accept);
        output.flush().await?;
        let encrypted = tls.acceptor.accept(link::join(input, output)).await?;
        (input, output) = link::split(Box::new(encrypted));
    }
    input.context.awaiting_frontend_ssl = false;
    Ok((input, output))
}

pub(crate) async fn greet(
    input: &mut Input,
    output: &mut Output,
    redshift: &Redshift,
    namespace: &str,
    peer: SocketAddr,
) -> Result<Greeting, Failure> {
    let startup = match input.next().await?.message {
        Frontend::Startup(startup) => startup,
        Frontend::CancelRequest(request) => {
            if let Some(secret) = request.secret_key.as_i32() {
                redshift.cancel(request.pid, secret);
            }
            return Ok(Greeting::Cancel);
        }
        _ => return Err(violation("expected a start-up message").into()),
    };
    input.context.awaiting_frontend_startup = false;

    let mut parameters = startup.parameters;
    let extensions: Vec<_> =
        parameters.keys().filter(|k| k.starts_with("_pq_.")).cloned().collect();
    if startup.protocol_number_minor > 0 || !extensions.is_empty() {
        output.send(NegotiateProtocolVersion::new(Startup::PROTOCOL_VERSION_3_0, extensions));
    }
    let mut take = |key| parameters.remove(key).filter(|value| !value.is_empty());
    let user = take("user")
        .ok_or_else(|| Error::state("28000", "no user name specified in startup packet"))?;
    let database = take("database").unwrap_or_else(|| user.clone());
    let visitor = Arc::new(visitor(peer, &user, &database, &parameters));

    let salt: [u8; 4] = rand::random();
    output.send(Authentication::MD5Password(salt.to_vec()));
    output.flush().await?;
    let answer = match input.next().await?.message {
        Frontend::PasswordMessageFamily(answer) => answer.into_password().ok(),
        Frontend::Terminate(_) => return Err(Failure::Gone),
        _ => None,
    };
    let answer = answer.ok_or_else(|| violation("expected a password"))?;
    if !is_right(&answer.password, salt, &redshift.password_hashes(namespace, &user, &database)?) {
        redshift.log_visit(namespace, &visitor, Visit::Refused);
        let cause = format!("password authentication failed for user \"{user}\"");
        return Err(Error::state("28000", cause).into());
    }
    redshift.log_visit(namespace, &visitor, Visit::Authenticated);
    input.context.authentication_in_progress = false;

    let (namespace, settings) = (namespace.to_owned(), settings(parameters)?);
    Ok(Greeting::Login(Login { namespace, database, user, settings, remote: Some(peer) }, visitor))
}

fn visitor(
    peer: SocketAddr,
    user: &str,
    database: &str,
    parameters: &BTreeMap<String, String>,
) -> Visitor {
    let cut = |text: &str| text[..text.floor_char_boundary(LOGGED_BYTES_MAX)].to_owned();
    let said = |key| parameters.get(key).map(|text| cut(text)).unwrap_or_default();
    Visitor {
        peer,
        user: cut(user),
        database: cut(database),
        application: said("application_name"),
        driver_version: said("driver_version"),
        os_version: said("os_version"),
        plugin_name: said("plugin_name"),
    }
}

/// Takes as long for an unknown user, who has no hashes, as for one with a password.
fn is_right(answer: &str, salt: [u8; 4], hashes: &[String]) -> bool {
    let matches = |hash: &str| {
        let salted = Md5::new().chain_update(hash).chain_update(salt).finalize();
        format!("md5{}", hex::encode(salted)).as_bytes().ct_eq(answer.as_bytes())
    };
    if hashes.is_empty() {
        std::hint::black_box(matches(&"0".repeat(32)));
    }
    hashes.iter().fold(Choice::from(0), |any, hash| any | matches(hash)).into()
}

/// The settings among the start-up parameters. With the others, drivers describe themselves.
fn settings(mut parameters: BTreeMap<String, String>) -> Result<Vec<(String, String)>, Error> {
    let is_off = |value: &String| ["false", "off", "no", "0"].contains(&value.as_str());
    if parameters.get("replication").is_some_and(|value| !is_off(value)) {
        return Err(Error::unsupported("replication"));
    }
    let mut settings = options(&parameters.remove("options").unwrap_or_default())?;
    let named = parameters.into_iter().map(|(name, value)| (name.to_ascii_lowercase(), value));
    settings.extend(named.filter(|(name, _)| is_setting(name)));
    Ok(settings)
}

/// Reads `-c name=value`, `-cname=value` and `--name=value`. A backslash escapes a space.
fn options(text: &str) -> Result<Vec<(String, String)>, Error> {
    let (mut words, mut letters) = (vec![String::new()], text.chars());
    while let Some(letter) = letters.next() {
        match words.last_mut() {
            Some(word) if letter == '\\' => word.extend(letters.next()),
            Some(word) if !letter.is_whitespace() => word.push(letter),
            _ => words.push(String::new()),
        }
    }
    let (mut settings, mut words) = (Vec::new(), words.iter().filter(|word| !word.is_empty()));
    while let Some(word) = words.next() {
        let setting = match word.as_str() {
            "-c" => words.next().map(String::as_str),
            _ => word.strip_prefix("-c").or_else(|| word.strip_prefix("--")),
        };
        let Some((name, value)) = setting.and_then(|setting| setting.split_once('=')) else {
            let cause = format!("invalid command-line argument for server process: {word}");
            return Err(Error::state("42601", cause));
        };
        settings.push((name.replace('-', "_").to_ascii_lowercase(), value.to_owned()));
    }
    Ok(settings)
}
