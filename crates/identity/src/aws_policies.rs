//! The AWS-managed policies that data pipelines attach, cut down to the services that we run.

use std::sync::LazyLock;

use lakeyard_base::UnixMillis;
use lakeyard_store::Snapshot;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::error::{IdentityError, Result};
use crate::records::{Entity, Kind, Managed};

const CATALOG_ACTIONS: &str = "glue:GetCatalog glue:GetCatalogs glue:GetCatalogImportStatus \
    glue:CreateDatabase glue:GetDatabase glue:GetDatabases glue:UpdateDatabase \
    glue:DeleteDatabase glue:CreateTable glue:GetTable glue:GetTables glue:UpdateTable \
    glue:DeleteTable glue:BatchDeleteTable glue:CreatePartition glue:BatchCreatePartition \
    glue:GetPartition glue:GetPartitions glue:BatchGetPartition glue:UpdatePartition \
    glue:DeletePartition glue:BatchDeletePartition";
const DYNAMODB_READS: &str = "dynamodb:BatchGetItem dynamodb:Describe* dynamodb:List* \
    dynamodb:GetItem dynamodb:Query dynamodb:Scan dynamodb:PartiQLSelect iam:GetRole iam:ListRoles";
const SECRETS_AND_THEIR_TARGETS: &str = "secretsmanager:* redshift:DescribeClusters \
    redshift-serverless:ListWorkgroups redshift-serverless:GetNamespace";

pub static AWS_POLICIES: LazyLock<Vec<Entity<Managed>>> = LazyLock::new(|| {
    let anywhere = |actions| vec![allow(actions, "*")];
    vec![
        policy("/", "AdministratorAccess", anywhere("*")),
        policy("/", "AmazonAthenaFullAccess", athena_user()),
        policy("/", "AmazonDynamoDBFullAccess", anywhere("dynamodb:* iam:GetRole iam:ListRoles")),
        policy(
            "/",
            "AmazonDynamoDBFullAccess_v2",
            anywhere("dynamodb:* iam:GetRole iam:ListRoles"),
        ),
        policy("/", "AmazonDynamoDBReadOnlyAccess", anywhere(DYNAMODB_READS)),
        policy("/", "AmazonRedshiftAllCommandsFullAccess", redshift_commands()),
        policy("/", "AmazonRedshiftDataFullAccess", redshift_data_user()),
        policy("/", "AmazonS3FullAccess", anywhere("s3:*")),
        policy("/", "AmazonS3ReadOnlyAccess", anywhere("s3:Describe* s3:Get* s3:List*")),
        policy("/", "SecretsManagerReadWrite", anywhere(SECRETS_AND_THEIR_TARGETS)),
        policy("/service-role/", "AWSGlueServiceRole", glue_service()),
    ]
});

/// One of AWS's, or one of the account's own.
pub fn managed_policy(snapshot: &Snapshot, arn: &str) -> Result<Entity<Managed>> {
    let found = match AWS_POLICIES.iter().find(|policy| policy.arn == arn) {
        Some(policy) => Some(policy.clone()),
        None => Entity::find_by_arn(snapshot, arn)?,
    };
    found.ok_or_else(|| IdentityError::NoSuchPolicy(arn.into()))
}

fn athena_user() -> Vec<Value> {
    let results = "s3:CreateBucket s3:GetObject s3:PutObject s3:AbortMultipartUpload \
        s3:ListBucketMultipartUploads s3:ListMultipartUploadParts";
    vec![
        allow("athena:* s3:GetBucketLocation s3:ListAllMyBuckets s3:ListBucket", "*"),
        allow(CATALOG_ACTIONS, "*"),
        allow(results, "arn:aws:s3:::aws-athena-query-results-*"),
        allow("s3:GetObject", "arn:aws:s3:::athena-examples*"),
    ]
}

/// For the role of COPY, UNLOAD and external schemas. As on AWS, it reaches only what has
/// `redshift` in its name.
fn redshift_commands() -> Vec<Value> {
    let objects = "s3:GetObject s3:PutObject s3:DeleteObject s3:GetBucketLocation s3:ListBucket \
        s3:ListAllMyBuckets s3:CreateBucket s3:AbortMultipartUpload s3:ListMultipartUploadParts \
        s3:ListBucketMultipartUploads";
    let catalog = "arn:aws:glue:*:*:catalog arn:aws:glue:*:*:database/*redshift* \
        arn:aws:glue:*:*:table/*redshift*/*";
    vec![
        allow(objects, "arn:aws:s3:::*redshift* arn:aws:s3:::*redshift*/*"),
        allow(
            "dynamodb:Scan dynamodb:DescribeTable dynamodb:GetItem",
            "arn:aws:dynamodb:*:*:table/*redshift*",
        ),
        allow(CATALOG_ACTIONS, catalog),
        allow(
            "secretsmanager:GetSecretValue secretsmanager:DescribeSecret",
            "arn:aws:secretsmanager:*:*:secret:*redshift*",
        ),
    ]
}

/// It reads only the secrets that are tagged for it.
fn redshift_data_user() -> Vec<Value> {
    let tagged = |mut statement: Value, key: &str| {
        statement["Condition"] = json!({ "StringLike": { key: "*" } });
        statement
    };
    let secrets = allow("secretsmanager:GetSecretValue", "arn:aws:secretsmanager:*:*:secret:*");
    let logins =
        allow("redshift-serverless:GetCredentials", "arn:aws:redshift-serverless:*:*:workgroup/*");
    vec![
        allow("redshift-data:*", "*"),
        tagged(secrets, "aws:ResourceTag/RedshiftDataFullAccess"),
        tagged(logins, "aws:ResourceTag/RedshiftDataFullAccess"),
    ]
}

/// As on AWS, it lets a crawler list any bucket but read only a few, by their names.
fn glue_service() -> Vec<Value> {
    vec![
        allow("glue:* iam:GetRole iam:GetRolePolicy iam:ListRolePolicies", "*"),
        allow("s3:GetBucketAcl s3:GetBucketLocation s3:ListAllMyBuckets s3:ListBucket", "*"),
        allow("s3:CreateBucket", "arn:aws:s3:::aws-glue-*"),
        allow(
            "s3:GetObject s3:PutObject s3:DeleteObject",
            "arn:aws:s3:::aws-glue-*/* arn:aws:s3:::*/*aws-glue-*/*",
        ),
        allow("s3:GetObject", "arn:aws:s3:::crawler-public*"),
    ]
}

fn allow(actions: &str, resources: &str) -> Value {
    let list = |words: &str| words.split(' ').collect::<Value>();
    json!({ "Effect": "Allow", "Action": list(actions), "Resource": list(resources) })
}

fn policy(path: &str, name: &str, statements: Vec<Value>) -> Entity<Managed> {
    let document = json!({ "Version": "2012-10-17", "Statement": statements }).to_string();
    let details = Managed::new(None, document, UnixMillis(0));
    Entity {
        // Attachments are stored under the id, so it must be the same in every run.
        id: [Managed::ID_PREFIX, &hex::encode_upper(Sha256::digest(name))[..17]].concat(),
        arn: format!("arn:aws:iam::aws:policy{path}{name}"),
        ..Entity::new(name.into(), Some(path.into()), UnixMillis(0), details)
    }
}
