//! Signatures: what a request claims, and whether the claim holds.

mod v2;
mod v4;

use std::borrow::Cow;

use hmac::{Hmac, KeyInit, Mac};
use http::header::AUTHORIZATION;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue};
use lakeyard_base::{Clock, UnixMillis};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

pub(crate) use v4::ChunkSigner;
pub use v4::{Signer, sign};

use crate::target::{Query, decode, encode_path};
use crate::{Algorithm, Fault, FaultKind, Hasher};

pub const UNSIGNED_PAYLOAD: &str = "UNSIGNED-PAYLOAD";
const TOKEN: &str = "x-amz-security-token";
const SKEW_MAX_SECONDS: i64 = 15 * 60;

/// Who a request says it is from.
pub(crate) struct Claim {
    pub access_key_id: String,
    pub token: Option<String>,
    pub region: String,
    pub service: String,
    signature: String,
    is_presigned: bool,
    /// `None` for signature version 2.
    v4: Option<v4::Details>,
}

/// How the signature covers an S3 request's body.
pub(crate) enum Seal {
    None,
    Sha256([u8; 32]),
    /// aws-chunked, with a signature for each chunk or without.
    Chunks(Option<Box<ChunkSigner>>),
}

impl Seal {
    pub fn declared(hash: Option<&str>, signer: Option<ChunkSigner>) -> Result<Self, Fault> {
        let mut digest = [0; 32];
        match (hash.unwrap_or(UNSIGNED_PAYLOAD), signer) {
            (UNSIGNED_PAYLOAD, _) => Ok(Self::None),
            ("STREAMING-UNSIGNED-PAYLOAD-TRAILER", _) => Ok(Self::Chunks(None)),
            (
                "STREAMING-AWS4-HMAC-SHA256-PAYLOAD" | "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER",
                Some(signer),
            ) => Ok(Self::Chunks(Some(Box::new(signer)))),
            (hash, _) if hex::decode_to_slice(hash, &mut digest).is_ok() => {
                Ok(Self::Sha256(digest))
            }
            _ => Err(FaultKind::InvalidArgument.because(
                "x-amz-content-sha256 must be UNSIGNED-PAYLOAD, a STREAMING value of signature \
                 version 4, or a SHA-256 in hex.",
            )),
        }
    }
}

impl Claim {
    /// `None` if the request is anonymous.
    pub fn of(head: &Parts, query: &Query, allow_v2: bool) -> Result<Option<Self>, Fault> {
        let header =
            head.headers.get(AUTHORIZATION).map(|value| value.to_str().unwrap_or_default());
        let presigned_v4 = query.get("X-Amz-Algorithm").or(query.get("X-Amz-Signature")).is_some();
        let presigned_v2 = query.get("AWSAccessKeyId").is_some();
        let claim = match (header, presigned_v4, presigned_v2) {
            (None, false, false) => return Ok(None),
            (Some(header), false, false) if header.starts_with("AWS ") => {
                v2::in_header(header, head)
            }
            (Some(header), false, false) => v4::in_header(header, head),
            (None, true, false) => v4::in_query(query),
            (None, false, true) => v2::in_query(query),
            _ => Err(FaultKind::InvalidArgument.because("Only one auth mechanism is allowed.")),
        }?;
        if claim.v4.is_none() && !allow_v2 {
            return Err(FaultKind::BadRequest.because(
                "Signature version 2 is switched off on this server. Please use AWS4-HMAC-SHA256.",
            ));
        }
        Ok(Some(claim))
    }

    /// Verifies a request to any service but S3, with its whole body.
    pub fn verify_document(
        &self,
        head: &Parts,
        query: &Query,
        body: &[u8],
        secret: &str,
    ) -> Result<(), Fault> {
        let hash = hex_of(Sha256::digest(body).into());
        let paths = [encode_path(head.uri.path())];
        let details = self.v4.as_ref().ok_or_else(mismatch)?;
        details.verify(self, head, query, &paths, &hash, secret).map(drop)
    }

    /// Verifies the head of a request to S3, whose `path` starts with the bucket. The
    /// `x-amz-*` parameters of a presigned URL become headers, as they do on AWS.
    pub fn verify_s3(
        &self,
        head: &mut Parts,
        query: &Query,
        path: &str,
        secret: &str,
    ) -> Result<Seal, Fault> {
        let Some(details) = &self.v4 else {
            if self.is_presigned {
                hoist(query, &mut head.headers, |_, _| true)?;
            }
            v2::verify(self, head, query, path, secret)?;
            return Seal::declared(payload_hash(&head.headers), None);
        };
        let declared = payload_hash(&head.headers);
        let signed = match declared {
            Some(hash) if !self.is_presigned || details.covers("x-amz-content-sha256") => hash,
            _ if self.is_presigned => UNSIGNED_PAYLOAD,
            _ => {
                let message = "Missing required header for this request: x-amz-content-sha256";
                return Err(FaultKind::BadRequest.because(message));
            }
        };
        // Clients sign the path as they send it, or as AWS would spell the same key.
        let decoded = decode(head.uri.path())?;
        let paths = [Cow::Borrowed(head.uri.path()), encode_path(&decoded)];
        let signer = details.verify(self, head, query, &paths, signed, secret)?;
        let seal = Seal::declared(declared, Some(signer))?;
        if self.is_presigned {
            hoist(query, &mut head.headers, |name, value| !is_placeholder(name, value))?;
        }
        Ok(seal)
    }
}

/// Some SDKs put the checksum of an empty body into every URL, and AWS does not hold them to it.
fn is_placeholder(name: &str, value: &str) -> bool {
    let algorithm =
        name.strip_prefix("x-amz-checksum-").and_then(|name| Algorithm::parse(name).ok());
    name == "x-amz-sdk-checksum-algorithm"
        || algorithm.is_some_and(|algorithm| Hasher::new(algorithm).finish().value == value)
}

fn hoist(
    query: &Query,
    headers: &mut HeaderMap,
    wanted: fn(&str, &str) -> bool,
) -> Result<(), Fault> {
    for (name, value) in &query.0 {
        let Ok(name) = HeaderName::try_from(name) else { continue };
        if name.as_str().starts_with("x-amz-") && wanted(name.as_str(), value) {
            let invalid =
                || FaultKind::InvalidArgument.because(format!("{name} cannot be a header."));
            let value = HeaderValue::from_bytes(value.as_bytes()).map_err(|_| invalid())?;
            headers.try_insert(&name, value).map_err(|_| invalid())?;
        }
    }
    Ok(())
}

pub(crate) fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).and_then(|value| str::from_utf8(value.as_bytes()).ok())
}

pub(crate) fn payload_hash(headers: &HeaderMap) -> Option<&str> {
    header_text(headers, "x-amz-content-sha256")
}

fn hmac_of<H: hmac::EagerHash>(key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    let mut mac = Hmac::<H>::new_from_slice(key).expect("HMAC takes a key of any length");
    parts.iter().for_each(|part| mac.update(part));
    mac.finalize().into_bytes().to_vec()
}

/// Several times as fast as `hex::encode`, which every request would call three times.
fn hex_of(digest: [u8; 32]) -> String {
    let mut text = vec![0; 64];
    hex::encode_to_slice(digest, &mut text).expect("a byte takes two digits");
    String::from_utf8(text).expect("hex digits are ASCII")
}

/// Compares in constant time.
fn is_same(given: &str, expected: &str) -> bool {
    given.as_bytes().ct_eq(expected.as_bytes()).into()
}

fn mismatch() -> Fault {
    FaultKind::WrongSignature.because(
        "The request signature we calculated does not match the signature you provided. \
         Check your key and signing method.",
    )
}

fn check_skew(signed_at: UnixMillis) -> Result<(), Fault> {
    let skew = (Clock::real_now().seconds() - signed_at.seconds()).abs();
    if skew <= SKEW_MAX_SECONDS {
        return Ok(());
    }
    Err(FaultKind::ClockSkew.because(format!(
        "The request time differs from the server's by {skew} seconds, and at most \
         {SKEW_MAX_SECONDS} are allowed."
    )))
}

fn check_expiry(expires_at_seconds: i64) -> Result<(), Fault> {
    if Clock::real_now().0 > expires_at_seconds.saturating_add(1).saturating_mul(1000) {
        return Err(FaultKind::Denied.because("Request has expired"));
    }
    Ok(())
}
