//! Errors, the names that AWS gives them in each protocol, and their bodies.

use std::fmt::Display;

use http::{HeaderName, HeaderValue, Response, StatusCode};

use crate::wire::{ANY, Output, Syntax, Value};
use crate::{Download, Model, Protocol};

/// A refusal that does not belong to one service. Its code depends on the protocol.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    Unsigned,
    MalformedSignature,
    MalformedPresignedUrl,
    UnknownKey,
    BadToken,
    ExpiredToken,
    WrongSignature,
    ClockSkew,
    Denied,
    UnknownOperation,
    MethodNotAllowed,
    BadUri,
    BadRequest,
    MalformedBody,
    /// A member of the body breaks a constraint.
    InvalidMember,
    /// A header or a parameter of the URL breaks one.
    InvalidArgument,
    UnsupportedOperation,
    UnsupportedOption,
    TooLarge,
    MissingLength,
    IncompleteBody,
    Timeout,
    WrongPayloadHash,
    MalformedDigest,
    WrongDigest,
    /// The message goes to the log, and not to the client.
    Internal,
}

impl FaultKind {
    pub fn because(self, message: impl Display) -> Fault {
        Fault { kind: self, message: message.to_string() }
    }

    fn s3_code(self) -> (u16, &'static str) {
        match self {
            Self::Unsigned | Self::Denied => (403, "AccessDenied"),
            Self::MalformedSignature => (400, "AuthorizationHeaderMalformed"),
            Self::MalformedPresignedUrl => (400, "AuthorizationQueryParametersError"),
            Self::UnknownKey => (403, "InvalidAccessKeyId"),
            Self::BadToken => (400, "InvalidToken"),
            Self::ExpiredToken => (400, "ExpiredToken"),
            Self::WrongSignature => (403, "SignatureDoesNotMatch"),
            Self::ClockSkew => (403, "RequestTimeTooSkewed"),
            Self::UnknownOperation | Self::MethodNotAllowed => (405, "MethodNotAllowed"),
            Self::BadUri => (400, "InvalidURI"),
            Self::BadRequest => (400, "InvalidRequest"),
            Self::MalformedBody | Self::InvalidMember => (400, "MalformedXML"),
            Self::InvalidArgument => (400, "InvalidArgument"),
            Self::UnsupportedOperation | Self::UnsupportedOption => (501, "NotImplemented"),
            Self::TooLarge => (400, "MaxMessageLengthExceeded"),
            Self::MissingLength => (411, "MissingContentLength"),
            Self::IncompleteBody => (400, "IncompleteBody"),
            Self::Timeout => (400, "RequestTimeout"),
            Self::WrongPayloadHash => (400, "XAmzContentSHA256Mismatch"),
            Self::MalformedDigest => (400, "InvalidDigest"),
            Self::WrongDigest => (400, "BadDigest"),
            Self::Internal => (500, "InternalError"),
        }
    }

    fn iceberg_code(self, model: &Model) -> (u16, &'static str) {
        match self {
            Self::Unsigned
            | Self::MalformedSignature
            | Self::MalformedPresignedUrl
            | Self::UnknownKey
            | Self::BadToken
            | Self::ExpiredToken
            | Self::WrongSignature
            | Self::ClockSkew => (401, "NotAuthorizedException"),
            Self::Denied => (403, "ForbiddenException"),
            Self::UnsupportedOperation | Self::UnsupportedOption => {
                (501, "UnsupportedOperationException")
            }
            Self::TooLarge | Self::Timeout | Self::Internal => self.code(Protocol::Json, model),
            _ => (400, model.invalid_input),
        }
    }

    fn code(self, protocol: Protocol, model: &Model) -> (u16, &'static str) {
        match protocol {
            Protocol::RestXml => return self.s3_code(),
            Protocol::Iceberg => return self.iceberg_code(model),
            Protocol::Json | Protocol::Json10 | Protocol::RestJson | Protocol::Query => {}
        }
        let either = |json, query| match protocol {
            Protocol::Query => query,
            _ => (400, json),
        };
        match self {
            Self::Unsigned => {
                either("MissingAuthenticationTokenException", (403, "MissingAuthenticationToken"))
            }
            Self::MalformedSignature | Self::MalformedPresignedUrl => {
                either("IncompleteSignatureException", (400, "IncompleteSignature"))
            }
            Self::UnknownKey | Self::BadToken => {
                either("UnrecognizedClientException", (403, "InvalidClientTokenId"))
            }
            Self::ExpiredToken => either("ExpiredTokenException", (403, "ExpiredToken")),
            Self::WrongSignature | Self::ClockSkew | Self::WrongPayloadHash => {
                either("InvalidSignatureException", (403, "SignatureDoesNotMatch"))
            }
            Self::Denied => either("AccessDeniedException", (403, "AccessDenied")),
            Self::UnknownOperation | Self::MethodNotAllowed => {
                either("UnknownOperationException", (400, "InvalidAction"))
            }
            Self::MalformedBody | Self::BadUri | Self::IncompleteBody => {
                either("SerializationException", (400, "MalformedInput"))
            }
            Self::InvalidMember
            | Self::InvalidArgument
            | Self::BadRequest
            | Self::UnsupportedOption
            | Self::MissingLength
            | Self::MalformedDigest
            | Self::WrongDigest => (400, model.invalid_input),
            Self::UnsupportedOperation => (501, "NotImplemented"),
            Self::TooLarge => (413, "RequestEntityTooLargeException"),
            Self::Timeout => (408, "RequestTimeoutException"),
            Self::Internal => (500, model.internal_error),
        }
    }
}

/// An error on its way to a client. Each service converts its own errors in one `match`.
#[derive(Debug)]
pub struct ApiError {
    code: Code,
    message: String,
    details: Vec<(&'static str, Detail)>,
    headers: Vec<(&'static str, String)>,
}

#[derive(Debug)]
enum Detail {
    Text(String),
    Json(String),
}

#[derive(Debug)]
enum Code {
    Fault(FaultKind),
    Named(u16, &'static str),
}

impl From<Fault> for ApiError {
    fn from(fault: Fault) -> Self {
        Self { code: Code::Fault(fault.kind), ..Self::new(0, "", fault.message) }
    }
}

impl ApiError {
    pub fn new(status: u16, code: &'static str, message: impl Display) -> Self {
        let (code, message) = (Code::Named(status, code), message.to_string());
        Self { code, message, details: Vec::new(), headers: Vec::new() }
    }

    /// The service's 500. The cause is logged and not sent.
    pub fn internal(cause: impl Display) -> Self {
        FaultKind::Internal.because(cause).into()
    }

    /// Adds a member to the error's body, such as `AthenaErrorCode`.
    pub fn detail(mut self, name: &'static str, value: impl Display) -> Self {
        self.details.push((name, Detail::Text(value.to_string())));
        self
    }

    /// Adds a member of any type to the body of an error in JSON.
    pub fn member(mut self, name: &'static str, value: impl Value) -> Self {
        let mut out = Output::new(Syntax::Json, false);
        value.write("", &ANY, &mut out);
        self.details.push((name, Detail::Json(out.into_text())));
        self
    }

    pub fn header(mut self, lower_case_name: &'static str, value: impl Display) -> Self {
        self.headers.push((lower_case_name, value.to_string()));
        self
    }

    /// The code that S3 would send, for replies that list the errors of single keys.
    pub fn s3_code(&self) -> &'static str {
        match self.code {
            Code::Fault(kind) => kind.s3_code().1,
            Code::Named(_, code) => code,
        }
    }

    pub(crate) fn respond(
        mut self,
        protocol: Protocol,
        model: &Model,
        request_id: &str,
    ) -> Response<Download> {
        let (status, code) = match self.code {
            Code::Fault(kind) => kind.code(protocol, model),
            Code::Named(status, code) => (status, code),
        };
        if let Code::Fault(FaultKind::Internal) = self.code {
            tracing::error!(request_id, cause = self.message, "a request failed");
            self.message = format!("Internal error. The server's log has the cause: {request_id}");
        }
        let mut out = Output::new(protocol.syntax(), false);
        match protocol {
            _ if status == 304 => {}
            Protocol::RestXml => out.structure("Error", |out| {
                self.write(out, "Code", code);
                out.text("RequestId", request_id);
            }),
            Protocol::Query => {
                out.namespace = model.namespace;
                out.structure("ErrorResponse", |out| {
                    out.structure("Error", |out| {
                        out.text("Type", if status < 500 { "Sender" } else { "Receiver" });
                        self.write(out, "Code", code);
                    });
                    out.text("RequestId", request_id);
                });
            }
            Protocol::Json | Protocol::RestJson => {
                out.structure("", |out| self.write(out, "__type", code));
            }
            Protocol::Json10 => out.structure("", |out| {
                out.text("__type", &format!("{}#{code}", model.namespace.unwrap_or_default()));
                out.text("message", &self.message);
                self.write_details(out);
            }),
            Protocol::Iceberg => out.structure("", |out| {
                out.structure("error", |out| {
                    out.text("message", &self.message);
                    out.text("type", code);
                    out.bare("code", &status.to_string());
                });
            }),
        }
        if protocol.syntax() == Syntax::Json {
            self.headers.push(("x-amzn-errortype", code.into()));
        }
        for (name, value) in self.headers {
            if let Ok(value) = HeaderValue::try_from(value) {
                out.headers.insert(HeaderName::from_static(name), value);
            }
        }
        out.respond(StatusCode::from_u16(status).unwrap_or_default(), protocol)
    }

    fn write(&self, out: &mut Output, code_name: &str, code: &str) {
        out.text(code_name, code);
        out.text("Message", &self.message);
        self.write_details(out);
    }

    fn write_details(&self, out: &mut Output) {
        for (name, detail) in &self.details {
            match detail {
                Detail::Text(text) => out.text(name, text),
                Detail::Json(json) => out.bare(name, json),
            }
        }
    }
}
