//! What the two APIs can refuse, and what AWS calls it. A statement that fails is not among them.

use lakeyard_protocol::{ApiError, Fault, FaultKind};
use lakeyard_secrets::SecretsError;
use lakeyard_store::StoreError;

pub type Result<T, E = RedshiftApiError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum RedshiftApiError {
    #[error("{0}")]
    Invalid(String),
    /// The message, and the name or id that was asked for.
    #[error("{0}")]
    NotFound(&'static str, String),
    #[error("Active statements exceeded the allowed quota ({0}).")]
    TooManyStatements(usize),
    #[error("Active sessions exceeded the allowed quota ({0}).")]
    TooManySessions(usize),
    #[error("{}", .0.cause())]
    Sql(#[from] lakeyard_sql::Error),
    #[error(transparent)]
    Secret(#[from] SecretsError),
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub fn invalid<T>(cause: impl Into<String>) -> Result<T> {
    Err(RedshiftApiError::Invalid(cause.into()))
}

pub fn internal(cause: impl std::fmt::Display) -> RedshiftApiError {
    FaultKind::Internal.because(cause).into()
}

impl From<RedshiftApiError> for ApiError {
    fn from(error: RedshiftApiError) -> Self {
        use RedshiftApiError::*;
        match error {
            Fault(fault) | Secret(SecretsError::Fault(fault)) => fault.into(),
            Store(cause) | Secret(SecretsError::Store(cause)) => Self::internal(cause),
            Sql(cause) if cause.sqlstate() == "XX000" => Self::internal(cause),
            Invalid(_) | Sql(_) | Secret(_) => Self::new(400, "ValidationException", error),
            NotFound(message, name) => {
                Self::new(400, "ResourceNotFoundException", format!("{message}: {name}"))
                    .detail("ResourceId", &name)
                    .detail("resourceName", name)
            }
            TooManyStatements(_) => Self::new(400, "ActiveStatementsExceededException", error),
            TooManySessions(_) => Self::new(400, "ActiveSessionsExceededException", error),
        }
    }
}
