//! What Secrets Manager can refuse, and what AWS calls it.

use lakeyard_protocol::{ApiError, Fault, FaultKind};
use lakeyard_store::StoreError;

pub type Result<T, E = SecretsError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum SecretsError {
    #[error("{0}")]
    Parameter(String),
    /// The secret's state does not allow it.
    #[error("{0}")]
    Request(String),
    #[error("{0}")]
    Exists(String),
    #[error("{0}")]
    Limit(String),
    #[error("Secrets Manager can't find the specified secret.")]
    NoSuchSecret,
    #[error("Secrets Manager can't find the specified secret value for {0}")]
    NoSuchValue(String),
    #[error("NextToken is not one that this operation gave.")]
    BadPageToken,
    #[error("The value was encrypted with another key than the server now has.")]
    WrongKey,
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl SecretsError {
    /// `Err` for what is not about one secret, and so fails a whole batch.
    pub(crate) fn code(&self) -> Result<&'static str, Fault> {
        Ok(match self {
            Self::Parameter(_) => "InvalidParameterException",
            Self::Request(_) => "InvalidRequestException",
            Self::Exists(_) => "ResourceExistsException",
            Self::Limit(_) => "LimitExceededException",
            Self::NoSuchSecret | Self::NoSuchValue(_) => "ResourceNotFoundException",
            Self::BadPageToken => "InvalidNextTokenException",
            Self::WrongKey => "DecryptionFailure",
            Self::Fault(fault) if fault.kind == FaultKind::Denied => "AccessDeniedException",
            Self::Fault(fault) => return Err(fault.clone()),
            Self::Store(cause) => return Err(FaultKind::Internal.because(cause)),
        })
    }
}

impl From<SecretsError> for ApiError {
    fn from(error: SecretsError) -> Self {
        error.code().map_or_else(Self::from, |code| Self::new(400, code, error))
    }
}
