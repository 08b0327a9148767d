//! Whom a statement acts as outside the warehouse, and S3's refusals in Redshift's words.
//!
//! There is no fallback: a statement has the rights of an associated role that trusts Redshift, or
//! of keys whose secret it shows, and a database user's own rank counts for nothing here.

use std::sync::Arc;

use lakeyard_base::{Caller, Origin, S3Url};
use lakeyard_dynamodb::DynamoDb;
use lakeyard_protocol::{Authorizer, Fault};
use lakeyard_s3::S3Error;
use lakeyard_sql::redshift::Cursor;
use lakeyard_sql::{Error, Result};
use lakeyard_store::Snapshot;
use lakeyard_tables::Lake;
use subtle::ConstantTimeEq;

use crate::options::{Given, invalid};

const SERVICE: &str = "redshift.amazonaws.com";
const SERVERLESS: &str = "redshift-serverless.amazonaws.com";
const SESSION_NAME: &str = "RedshiftIamRoleSession";
const CHAIN_MAX: usize = 10;
pub(crate) const DEFAULT_ROLE: &str = "default";

/// A namespace's IAM roles.
#[derive(Clone)]
pub struct Roles {
    /// What a trust policy sees as `aws:SourceArn`.
    pub source_arn: String,
    pub region: String,
    pub associated: Vec<String>,
    pub default: Option<String>,
}

#[derive(Clone)]
pub struct Gateway {
    pub lake: Arc<Lake>,
    pub dynamodb: Arc<DynamoDb>,
    pub authorizer: Arc<dyn Authorizer>,
    pub roles: Roles,
}

/// It has no `Debug`, so that no secret can reach a log.
#[derive(Clone)]
pub(crate) enum Authorization {
    /// `default`, or a chain of ARNs with commas between.
    Role(String),
    Keys {
        id: String,
        secret: String,
        token: Option<String>,
    },
}

/// The clauses that make up an [`Authorization`], while they are read.
#[derive(Default)]
pub(crate) struct Credentials {
    role: Option<String>,
    id: Option<String>,
    secret: Option<String>,
    token: Option<String>,
}

impl Credentials {
    /// Reads the next clause, if it is one of these.
    pub fn take(&mut self, cursor: &mut Cursor<'_>, given: &mut Given) -> Result<bool> {
        if given.take(cursor, "IAM_ROLE")? {
            self.role = Some(role(cursor)?);
        } else if given.take(cursor, "ACCESS_KEY_ID")? {
            self.id = Some(secret_text(cursor, "ACCESS_KEY_ID")?);
        } else if given.take(cursor, "SECRET_ACCESS_KEY")? {
            self.secret = Some(secret_text(cursor, "SECRET_ACCESS_KEY")?);
        } else if given.take(cursor, "SESSION_TOKEN")? {
            self.token = Some(secret_text(cursor, "SESSION_TOKEN")?);
        } else if given.take(cursor, "CREDENTIALS")? {
            self.read_pairs(&secret_text(cursor, "CREDENTIALS")?)?;
        } else if cursor.sees("MASTER_SYMMETRIC_KEY") {
            return Err(client_side_encryption());
        } else {
            return Ok(cursor.sees("WITH CREDENTIALS") && cursor.take("WITH"));
        }
        Ok(true)
    }

    fn read_pairs(&mut self, text: &str) -> Result<()> {
        for pair in text.split(';').map(str::trim).filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or_default();
            let place = match name {
                "aws_iam_role" => &mut self.role,
                "aws_access_key_id" => &mut self.id,
                "aws_secret_access_key" => &mut self.secret,
                "token" => &mut self.token,
                "master_symmetric_key" => return Err(client_side_encryption()),
                _ => return Err(malformed()),
            };
            *place = Some(value.into());
        }
        Ok(())
    }

    pub fn finish(self, given: &Given) -> Result<Authorization> {
        const KEYS: &[&str] = &["ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN"];
        given.exclude("IAM_ROLE", &["CREDENTIALS"])?;
        given.exclude("IAM_ROLE", KEYS)?;
        given.exclude("CREDENTIALS", KEYS)?;
        match self {
            Self { role: Some(role), id: None, secret: None, token: None } => {
                Ok(Authorization::Role(role))
            }
            Self { role: None, id: Some(id), secret: Some(secret), token } => {
                Ok(Authorization::Keys { id, secret, token })
            }
            Self { role: None, id: None, secret: None, token: None } => {
                let hint = "Add IAM_ROLE default, or IAM_ROLE and the ARN of a role.";
                Err(invalid("Missing credentials.").with_hint(hint))
            }
            _ => Err(malformed()),
        }
    }
}

/// What follows IAM_ROLE.
pub(crate) fn role(cursor: &mut Cursor<'_>) -> Result<String> {
    let role = if cursor.take("DEFAULT") { DEFAULT_ROLE.into() } else { cursor.string()? };
    if role.eq_ignore_ascii_case("SESSION") {
        return Err(Error::unsupported("IAM_ROLE 'SESSION'"));
    }
    Ok(role)
}

/// The cursor's own error would quote what it found.
fn secret_text(cursor: &mut Cursor<'_>, clause: &str) -> Result<String> {
    cursor.take("AS");
    let cause = format!("syntax error: {clause} takes a string in single quotes");
    cursor.string().map_err(|_| Error::state("42601", cause))
}

fn client_side_encryption() -> Error {
    Error::unsupported("Client-side encryption (MASTER_SYMMETRIC_KEY)")
}

fn malformed() -> Error {
    invalid(
        "Invalid credentials. Must be of the format: credentials 'aws_iam_role=...' or \
         'aws_access_key_id=...;aws_secret_access_key=...[;token=...]'",
    )
}

impl Gateway {
    /// `region` is that of the catalog or of DynamoDB, if it is not the warehouse's.
    pub(crate) fn caller(
        &self,
        authorization: &Authorization,
        region: Option<&str>,
    ) -> Result<Caller> {
        let principal = match authorization {
            Authorization::Role(chain) => self.assume(chain)?.principal,
            Authorization::Keys { id, secret, token } => {
                let found = self.authorizer.credentials(id, token.as_deref()).map_err(|fault| {
                    let code = if token.is_some() { "InvalidToken" } else { "InvalidAccessKeyId" };
                    s3_exception(&fault.to_string(), 403, code)
                })?;
                if !bool::from(found.secret.as_bytes().ct_eq(secret.as_bytes())) {
                    let cause = "The request signature we calculated does not match the signature \
                        you provided. Check your key and signing method.";
                    return Err(s3_exception(cause, 403, "SignatureDoesNotMatch"));
                }
                found.principal
            }
        };
        Ok(Caller {
            principal,
            region: region.unwrap_or(&self.roles.region).into(),
            origin: origin(),
        })
    }

    /// The first role is the namespace's, and assumes the second, and so on.
    fn assume(&self, chain: &str) -> Result<Caller> {
        let Roles { source_arn, region, associated, default } = &self.roles;
        let chain = match default {
            _ if !chain.eq_ignore_ascii_case(DEFAULT_ROLE) => chain,
            Some(default) => default,
            None => {
                let hint = "Set one with UpdateNamespace's defaultIamRoleArn.";
                return Err(failure("Cannot find default IAM role on this cluster").with_hint(hint));
            }
        };
        let arns: Vec<_> = chain.split(',').map(str::trim).take(CHAIN_MAX + 1).collect();
        if arns.len() > CHAIN_MAX {
            return Err(invalid(format!("A chain has at most {CHAIN_MAX} IAM roles")));
        }
        if !arns.iter().all(|arn| arn.starts_with("arn:") && arn.contains(":role/")) {
            return Err(invalid(
                "Invalid IAM role: it has the form arn:aws:iam::ACCOUNT:role/NAME",
            ));
        }
        let refused = |arn: &str, why: String| {
            failure(format!("User {source_arn} is not authorized to assume IAM Role {arn}."))
                .with_detail(why)
        };
        let denied = |arn| move |fault: Fault| refused(arn, fault.to_string());
        if !associated.iter().any(|arn| arn == arns[0]) {
            let error = refused(arns[0], "The role is not associated with the namespace.".into());
            return Err(error.with_hint("Add it to iamRoles with UpdateNamespace."));
        }
        let by = |service| {
            self.authorizer.assume_for_service(service, arns[0], SESSION_NAME, source_arn)
        };
        let first = by(SERVICE).or_else(|fault| by(SERVERLESS).map_err(|_| fault));
        let acting = |principal| Caller { origin: origin(), ..Caller::new(principal, region) };
        arns[1..].iter().try_fold(acting(first.map_err(denied(arns[0]))?), |caller, arn| {
            self.authorizer.assume(&caller, arn, SESSION_NAME).map(acting).map_err(denied(arn))
        })
    }

    /// A bucket must be in the region that a statement names, or else in the warehouse's.
    pub(crate) fn check_region(
        &self,
        at: &Snapshot,
        url: &S3Url,
        named: Option<&str>,
    ) -> Result<()> {
        let own = self.lake.s3.region_of(at, &url.bucket).map_err(|it| from_s3(it, url))?;
        if own == named.unwrap_or(&self.roles.region) {
            return Ok(());
        }
        let cause = "The bucket you are attempting to access must be addressed using the specified \
            endpoint. Please send all future requests to this endpoint.";
        let hint = format!("The bucket {} is in {own}: say REGION '{own}'.", url.bucket);
        Err(s3_exception(cause, 301, "PermanentRedirect").with_hint(hint))
    }
}

fn origin() -> Origin {
    Origin { secure_transport: true, ..Origin::default() }
}

/// Redshift has one SQLSTATE for all that goes wrong outside its SQL.
pub(crate) fn failure(cause: impl Into<String>) -> Error {
    Error::state("XX000", cause)
}

fn s3_exception(cause: &str, status: u16, code: &str) -> Error {
    failure(format!("S3ServiceException:{cause},Status {status},Error {code}"))
}

pub(crate) fn from_s3(error: S3Error, url: &S3Url) -> Error {
    let cause = error.to_string();
    match error {
        _ if error.is_denied() => s3_exception("Access Denied", 403, "AccessDenied")
            .with_detail(format!("{url}: {cause}")),
        S3Error::NoSuchBucket(_) => {
            s3_exception(&cause, 404, "NoSuchBucket").with_detail(url.to_string())
        }
        S3Error::NoSuchKey(_) => {
            s3_exception(&cause, 404, "NoSuchKey").with_detail(url.to_string())
        }
        S3Error::Archived(_) => {
            s3_exception(&cause, 403, "InvalidObjectState").with_detail(url.to_string())
        }
        _ => failure(format!("{url}: {cause}")),
    }
}
