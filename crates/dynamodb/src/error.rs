//! What can go wrong, and what AWS calls it.

use lakeyard_protocol::wire::{ANY, Place};
use lakeyard_protocol::{ApiError, Fault};
use lakeyard_s3::S3Error;
use lakeyard_store::StoreError;

use crate::Item;
use crate::throttle::Throttle;

pub type Result<T, E = DynamoError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum DynamoError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    InUse(String),
    #[error("{0}")]
    LimitExceeded(String),
    /// With the item, if the request asked for it.
    #[error("The conditional request failed")]
    ConditionFailed(Option<Item>),
    #[error("Duplicate primary key exists in table")]
    DuplicateItem(Option<Item>),
    #[error("Collection size exceeded.")]
    CollectionTooLarge,
    #[error("{}", .0.message())]
    Throttled(Throttle),
    /// For each action of the transaction, why it failed, if it did.
    #[error("Transaction cancelled, please refer cancellation reasons for specific reasons [{}]", codes(.0))]
    Cancelled(Vec<Option<DynamoError>>),
    /// A refusal that only a few operations have, by AWS's code.
    #[error("{1}")]
    Refused(&'static str, String),
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(transparent)]
    S3(#[from] S3Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub fn invalid(message: impl Into<String>) -> DynamoError {
    DynamoError::Invalid(message.into())
}

pub fn invalid_parameter(message: impl std::fmt::Display) -> DynamoError {
    invalid(format!("One or more parameter values were invalid: {message}"))
}

/// `path` is the member as AWS spells it in such messages.
pub fn broken_constraint(value: &str, path: &str, constraint: &str) -> DynamoError {
    invalid(format!(
        "1 validation error detected: Value '{value}' at '{path}' failed to satisfy constraint: \
         Member must {constraint}"
    ))
}

pub fn not_found() -> DynamoError {
    DynamoError::NotFound("Requested resource not found".into())
}

fn codes(reasons: &[Option<DynamoError>]) -> String {
    let codes = reasons.iter().map(|why| why.as_ref().map_or("None", DynamoError::member_code));
    codes.collect::<Vec<_>>().join(", ")
}

impl DynamoError {
    /// Its code as the failure of one member of a batch or a transaction.
    pub(crate) fn member_code(&self) -> &'static str {
        match self {
            Self::ConditionFailed(_) => "ConditionalCheckFailed",
            Self::DuplicateItem(_) => "DuplicateItem",
            Self::CollectionTooLarge => "ItemCollectionSizeLimitExceeded",
            Self::Throttled(throttle) if throttle.is_provisioned => "ProvisionedThroughputExceeded",
            Self::Throttled(_) => "ThrottlingError",
            Self::NotFound(_) => "ResourceNotFound",
            _ if self.is_internal() => "InternalServerError",
            Self::Fault(_) => "AccessDenied",
            _ => "ValidationError",
        }
    }

    /// Whether the server is at fault, and not the request.
    pub(crate) fn is_internal(&self) -> bool {
        match self {
            Self::Fault(fault) => fault.kind == lakeyard_protocol::FaultKind::Internal,
            other => matches!(other, Self::Store(_)),
        }
    }

    pub(crate) fn item(&self) -> Option<Item> {
        match self {
            Self::ConditionFailed(item) | Self::DuplicateItem(item) => item.clone(),
            _ => None,
        }
    }
}

lakeyard_protocol::structure! { CancellationReason {
    code: String = ("Code", Place::Body, ANY),
    message: Option<String> = ("Message", Place::Body, ANY),
    item: Option<Item> = ("Item", Place::Body, ANY),
} }

lakeyard_protocol::structure! { ThrottlingReason {
    reason: String = ("reason", Place::Body, ANY),
    resource: String = ("resource", Place::Body, ANY),
} }

impl From<DynamoError> for ApiError {
    fn from(error: DynamoError) -> Self {
        let message = error.to_string();
        let named = |code| Self::new(400, code, &message);
        let with_item = |code, item| match item {
            Some(item) => named(code).member("Item", item),
            None => named(code),
        };
        match error {
            DynamoError::Invalid(_) => named("ValidationException"),
            DynamoError::NotFound(_) => named("ResourceNotFoundException"),
            DynamoError::InUse(_) => named("ResourceInUseException"),
            DynamoError::LimitExceeded(_) => named("LimitExceededException"),
            DynamoError::ConditionFailed(item) => {
                with_item("ConditionalCheckFailedException", item)
            }
            DynamoError::DuplicateItem(item) => with_item("DuplicateItemException", item),
            DynamoError::CollectionTooLarge => named("ItemCollectionSizeLimitExceededException"),
            DynamoError::Throttled(Throttle { is_provisioned, reason, resource }) => {
                let (code, member) = match is_provisioned {
                    true => ("ProvisionedThroughputExceededException", "ThrottlingReasons"),
                    false => ("ThrottlingException", "throttlingReasons"),
                };
                named(code).member(member, vec![ThrottlingReason { reason, resource }])
            }
            DynamoError::Cancelled(reasons) => {
                let reasons = reasons.iter().map(Option::as_ref).map(|why| CancellationReason {
                    code: why.map_or("None", DynamoError::member_code).into(),
                    message: why.map(ToString::to_string),
                    item: why.and_then(DynamoError::item),
                });
                named("TransactionCanceledException")
                    .member("CancellationReasons", reasons.collect::<Vec<_>>())
            }
            DynamoError::Refused(code, _) => named(code),
            DynamoError::Fault(fault) => fault.into(),
            DynamoError::S3(error) => error.into(),
            DynamoError::Store(error) => Self::internal(error),
        }
    }
}
