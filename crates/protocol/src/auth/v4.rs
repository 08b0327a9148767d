//! Signature version 4: in a header, in a presigned URL, and on the chunks of a body.

use std::borrow::Cow;
use std::cell::RefCell;

use chrono::{NaiveDate, NaiveDateTime};
use hmac::{Hmac, KeyInit, Mac};
use http::request::Parts;
use http::{HeaderMap, HeaderValue};
use lakeyard_base::{Clock, UnixMillis};
use sha2::{Digest, Sha256};

use super::{
    Claim, TOKEN, check_expiry, check_skew, header_text, hex_of, hmac_of, is_same, mismatch,
};
use crate::target::{Query, encode_component, encode_path};
use crate::wire::parse_time;
use crate::{Fault, FaultKind};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";
const EXPIRES_MAX_SECONDS: i64 = 7 * 24 * 3600;
/// The `x-amz-*` headers that may go unsigned: none of them can change what a request does.
const MAY_BE_UNSIGNED: [&str; 3] = ["x-amz-content-sha256", "x-amz-user-agent", TOKEN];

pub(super) struct Details {
    /// As `20270103T120000Z`.
    time: String,
    signed_at: UnixMillis,
    scope: String,
    signed_headers: String,
    expires_seconds: i64,
}

/// The parts of a claim as they arrived.
struct Fields<'a> {
    algorithm: Option<&'a str>,
    credential: Option<&'a str>,
    signed_headers: Option<&'a str>,
    signature: Option<&'a str>,
    time: Option<Cow<'a, str>>,
    token: Option<&'a str>,
    expires_seconds: Option<i64>,
}

pub(super) fn in_header(header: &str, head: &Parts) -> Result<Claim, Fault> {
    let (algorithm, rest) = header.split_once(' ').unwrap_or((header, ""));
    let field = |name| rest.split(',').find_map(|part| part.trim().strip_prefix(name));
    let time = header_text(&head.headers, "x-amz-date").or(header_text(&head.headers, "date"));
    let fields = Fields {
        algorithm: Some(algorithm),
        credential: field("Credential="),
        signed_headers: field("SignedHeaders="),
        signature: field("Signature="),
        time: time.map(|time| match time.contains(' ').then(|| parse_time(time)).flatten() {
            Some(spelt_for_http) => spelt_for_http.utc().format(TIME_FORMAT).to_string().into(),
            None => time.into(),
        }),
        token: header_text(&head.headers, TOKEN),
        expires_seconds: None,
    };
    fields.claim().map_err(|cause| {
        FaultKind::MalformedSignature
            .because(format!("The authorization header is malformed; {cause}."))
    })
}

pub(super) fn in_query(query: &Query) -> Result<Claim, Fault> {
    let malformed = |cause: &str| {
        FaultKind::MalformedPresignedUrl
            .because(format!("The presigned URL is malformed; {cause}."))
    };
    let expires = query.get("X-Amz-Expires").and_then(|seconds| seconds.parse().ok());
    let Some(expires @ 0..=EXPIRES_MAX_SECONDS) = expires else {
        return Err(malformed("X-Amz-Expires must be from 0 to 604800 seconds, which is a week"));
    };
    let fields = Fields {
        algorithm: query.get("X-Amz-Algorithm"),
        credential: query.get("X-Amz-Credential"),
        signed_headers: query.get("X-Amz-SignedHeaders"),
        signature: query.get("X-Amz-Signature"),
        time: query.get("X-Amz-Date").map(Cow::Borrowed),
        token: query.get("X-Amz-Security-Token"),
        expires_seconds: Some(expires),
    };
    fields.claim().map_err(malformed)
}

impl Fields<'_> {
    fn claim(self) -> Result<Claim, &'static str> {
        if self.algorithm != Some(ALGORITHM) {
            return Err("the algorithm must be AWS4-HMAC-SHA256");
        }
        let time = self.time.ok_or("it needs an X-Amz-Date")?;
        let signed_at = compact_time(&time).ok_or("the date must be as 20270103T120000Z")?;
        let credential = self.credential.ok_or("it has no Credential")?;
        let (access_key_id, scope) = credential.split_once('/').unwrap_or_default();
        let [day, region, service, "aws4_request"] = scope.split('/').collect::<Vec<_>>()[..]
        else {
            return Err("the Credential must be KEY/YYYYMMDD/REGION/SERVICE/aws4_request");
        };
        if time.get(..8) != Some(day) {
            return Err("the Credential's date is not that of X-Amz-Date");
        }
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
        if !(1..=32).contains(&region.len()) || !region.bytes().all(is_plain) {
            return Err("the region must be a name such as us-east-1");
        }
        let details = Details {
            time: time.into_owned(),
            signed_at: UnixMillis(signed_at.and_utc().timestamp_millis()),
            scope: scope.into(),
            signed_headers: self.signed_headers.ok_or("it has no SignedHeaders")?.into(),
            expires_seconds: self.expires_seconds.unwrap_or_default(),
        };
        // Each name once, in one spelling, so that the text to sign cannot outgrow the request.
        if !details.signed_headers.split(';').is_sorted_by(|a, b| a < b)
            || details.signed_headers.bytes().any(|byte| byte.is_ascii_uppercase())
            || !details.covers("host")
        {
            return Err("SignedHeaders must be in lower case, be sorted and include host");
        }
        Ok(Claim {
            access_key_id: access_key_id.into(),
            token: self.token.filter(|token| !token.is_empty()).map(str::to_owned),
            region: region.into(),
            service: service.into(),
            signature: self.signature.ok_or("it has no Signature")?.into(),
            is_presigned: self.expires_seconds.is_some(),
            v4: Some(details),
        })
    }
}

fn compact_time(time: &str) -> Option<NaiveDateTime> {
    let (day, clock) = time.strip_suffix('Z').filter(|time| time.len() == 15)?.split_once('T')?;
    let (day, clock): (u32, u32) = (day.parse().ok()?, clock.parse().ok()?);
    let date = NaiveDate::from_ymd_opt((day / 10_000) as i32, day / 100 % 100, day % 100)?;
    date.and_hms_opt(clock / 10_000, clock / 100 % 100, clock % 100)
}

impl Details {
    pub fn covers(&self, header: &str) -> bool {
        self.signed_headers.split(';').any(|name| name == header)
    }

    /// `paths` are the spellings of the path that the client may have signed.
    pub fn verify(
        &self,
        claim: &Claim,
        head: &Parts,
        query: &Query,
        paths: &[Cow<str>],
        payload_hash: &str,
        secret: &str,
    ) -> Result<ChunkSigner, Fault> {
        let mut signer = ChunkSigner::new(secret, &self.time, &self.scope);
        let is_signed = |path: &Cow<str>| {
            let hash = canonical_hash(head, path, query, &self.signed_headers, payload_hash);
            is_same(&claim.signature, &signer.sign("", &[&hash]))
        };
        if !paths.iter().any(is_signed) {
            return Err(mismatch());
        }
        let names = head.headers.keys().map(|name| name.as_str());
        let mut special = names.filter(|name| name.starts_with("x-amz-"));
        if let Some(name) =
            special.find(|name| !self.covers(name) && !MAY_BE_UNSIGNED.contains(name))
        {
            let message =
                format!("There were headers present in the request which were not signed: {name}");
            return Err(FaultKind::Denied.because(message));
        }
        if !claim.is_presigned {
            check_skew(self.signed_at)?;
        } else if self.signed_at > Clock::real_now() && check_skew(self.signed_at).is_err() {
            return Err(FaultKind::Denied.because("Request is not valid yet"));
        } else {
            check_expiry(self.signed_at.seconds() + self.expires_seconds)?;
        }
        signer.previous.clone_from(&claim.signature);
        Ok(signer)
    }
}

fn canonical_hash(
    head: &Parts,
    path: &str,
    query: &Query,
    signed: &str,
    payload_hash: &str,
) -> String {
    let mut text = Vec::with_capacity(512);
    let mut push = |parts: &[&[u8]]| parts.iter().for_each(|part| text.extend_from_slice(part));
    push(&[head.method.as_str().as_bytes(), b"\n", path.as_bytes(), b"\n"]);
    let parameters = query.0.iter().filter(|(name, _)| name != "X-Amz-Signature");
    let mut parameters: Vec<_> =
        parameters.map(|(name, value)| (encode_component(name), encode_component(value))).collect();
    parameters.sort();
    for (at, (name, value)) in parameters.iter().enumerate() {
        push(&[if at == 0 { b"" } else { b"&" }, name.as_bytes(), b"=", value.as_bytes()]);
    }
    push(&[b"\n"]);
    for name in signed.split(';') {
        push(&[name.as_bytes(), b":"]);
        for (at, value) in head.headers.get_all(name).iter().enumerate() {
            push(&[if at == 0 { b"" } else { b"," }]);
            let words =
                value.as_bytes().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
            words
                .enumerate()
                .for_each(|(at, word)| push(&[if at == 0 { b"" } else { b" " }, word]));
        }
        push(&[b"\n"]);
    }
    push(&[b"\n", signed.as_bytes(), b"\n", payload_hash.as_bytes()]);
    hex_of(Sha256::digest(text).into())
}

/// Deriving a key takes more hashing than a small request does, so each thread keeps its last.
fn signing_key(secret: &str, scope: &str) -> Hmac<Sha256> {
    thread_local! {
        static LAST: RefCell<Option<(String, String, Hmac<Sha256>)>> = const { RefCell::new(None) };
    }
    LAST.with_borrow_mut(|last| match last {
        Some((known_secret, known_scope, key))
            if known_scope == scope && is_same(secret, known_secret) =>
        {
            key.clone()
        }
        _ => {
            let derive = |key: Vec<u8>, part: &str| hmac_of::<Sha256>(&key, &[part.as_bytes()]);
            let key = scope.split('/').fold(["AWS4", secret].concat().into_bytes(), derive);
            let key = Hmac::new_from_slice(&key).expect("HMAC takes a key of any length");
            last.insert((secret.into(), scope.into(), key)).2.clone()
        }
    })
}

/// A signing key, and the last signature of the chain that a chunked body continues.
pub(crate) struct ChunkSigner {
    key: Hmac<Sha256>,
    time_and_scope: String,
    previous: String,
}

impl ChunkSigner {
    fn new(secret: &str, time: &str, scope: &str) -> Self {
        let key = signing_key(secret, scope);
        Self { key, time_and_scope: [time, "\n", scope].concat(), previous: String::new() }
    }

    fn sign(&self, kind: &str, lines: &[&str]) -> String {
        let mut mac = self.key.clone().chain_update(ALGORITHM).chain_update(kind);
        for line in [self.time_and_scope.as_str()].iter().chain(lines) {
            mac.update(b"\n");
            mac.update(line.as_bytes());
        }
        hex_of(mac.finalize().into_bytes().into())
    }

    pub fn verify_chunk(&mut self, signature: &str, sha256: &[u8]) -> Result<(), Fault> {
        let hashes = [hex::encode(Sha256::digest([])), hex::encode(sha256)];
        self.accept(signature, self.sign("-PAYLOAD", &[&self.previous, &hashes[0], &hashes[1]]))
    }

    pub fn verify_trailer(&mut self, signature: &str, trailer: &str) -> Result<(), Fault> {
        let hash = hex::encode(Sha256::digest(trailer));
        self.accept(signature, self.sign("-TRAILER", &[&self.previous, &hash]))
    }

    fn accept(&mut self, given: &str, expected: String) -> Result<(), Fault> {
        self.previous = expected;
        if is_same(given, &self.previous) { Ok(()) } else { Err(mismatch()) }
    }
}

/// The keys and region of a client.
#[derive(Clone)]
pub struct Signer {
    pub access_key_id: String,
    pub secret: String,
    pub token: Option<String>,
    pub region: String,
}

/// Signs a request with all its headers, which must include `Host`.
pub fn sign(
    head: &mut Parts,
    signer: &Signer,
    service: &str,
    payload_hash: &str,
) -> Result<(), Fault> {
    let set = |headers: &mut HeaderMap, name, value: &str| {
        let value = HeaderValue::try_from(value).map_err(|_| {
            FaultKind::InvalidArgument.because("The keys or the region cannot go in a header.")
        })?;
        headers.insert(name, value);
        Ok::<_, Fault>(())
    };
    let time = Clock::real_now().utc().format(TIME_FORMAT).to_string();
    set(&mut head.headers, "x-amz-date", &time)?;
    set(&mut head.headers, "x-amz-content-sha256", payload_hash)?;
    if let Some(token) = &signer.token {
        set(&mut head.headers, TOKEN, token)?;
    }
    let mut names: Vec<_> = head.headers.keys().map(|name| name.as_str()).collect();
    names.sort_unstable();
    let (names, query) = (names.join(";"), Query::parse(head.uri.query())?);
    let path = if service == "s3" { head.uri.path().into() } else { encode_path(head.uri.path()) };
    let hash = canonical_hash(head, &path, &query, &names, payload_hash);
    let scope = format!("{}/{}/{service}/aws4_request", &time[..8], signer.region);
    let signature = ChunkSigner::new(&signer.secret, &time, &scope).sign("", &[&hash]);
    let value = format!(
        "{ALGORITHM} Credential={}/{scope}, SignedHeaders={names}, Signature={signature}",
        signer.access_key_id
    );
    set(&mut head.headers, "authorization", &value)
}
