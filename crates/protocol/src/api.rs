//! A service's operations, and the steps that each of them goes through.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::Response;
use lakeyard_base::Caller;

use crate::plain::PlainHandler;
use crate::wire::{Input, Invalid, Output, Structure, Syntax};
use crate::{Access, ApiError, Authorizer, Fault, PlainCall, Route};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Json,
    /// JSON 1.0, as DynamoDB speaks it: errors have a namespace, and replies a CRC-32.
    Json10,
    RestJson,
    Query,
    RestXml,
    /// The Iceberg REST catalog, which has the paths under `/iceberg/` of its signing name.
    Iceberg,
}

impl Protocol {
    pub(crate) fn syntax(self) -> Syntax {
        match self {
            Self::Json | Self::Json10 | Self::RestJson | Self::Iceberg => Syntax::Json,
            Self::Query | Self::RestXml => Syntax::Xml,
        }
    }
}

/// What is generated about a service as a whole.
pub struct Model {
    pub signing_name: &'static str,
    /// A rest-json service also answers JSON 1.1, when a request has `X-Amz-Target`.
    pub protocol: Protocol,
    pub namespace: Option<&'static str>,
    /// The codes of a broken constraint and of a 500.
    pub invalid_input: &'static str,
    pub internal_error: &'static str,
    /// For a REST service, the routes of all AWS's operations, so that one we lack can be named.
    pub routes: &'static [Route],
}

/// A generated request.
pub trait Request: Structure + Send + 'static {
    type Response: Structure;
    const NAME: &'static str;
    /// The element around a rest-xml response. Empty if the response's one member is the root.
    const XML_ROOT: &'static str = "";
}

pub trait Service: Send + Sync + 'static {
    type Error: Into<ApiError>;

    /// Words the refusal of a request that breaks the model's constraints.
    fn refuse(_operation: &'static str, invalid: Invalid) -> ApiError {
        Fault::from(invalid).into()
    }
}

pub trait Operation<S: Service>: Request {
    /// All that the caller must be allowed before `run` starts. It has no default, so that an
    /// operation cannot forget it.
    fn access(&self, service: &S, caller: &Caller) -> Result<Vec<Access>, S::Error>;

    /// Runs to its end even if the client goes away.
    fn run(
        self,
        service: &Arc<S>,
        caller: &Caller,
    ) -> impl Future<Output = Result<Self::Response, S::Error>> + Send;
}

/// The running operation. It fills the output with the response.
pub(crate) type Running = BoxFuture<'static, Result<Output, ApiError>>;

pub(crate) struct Call<'a> {
    pub input: Input<'a>,
    pub output: Output,
    pub protocol: Protocol,
    pub caller: Caller,
    pub authorizer: &'a dyn Authorizer,
    pub request_id: &'a str,
}

type Handler = Box<dyn Fn(Call<'_>) -> Result<Running, ApiError> + Send + Sync>;

/// The operations that one signing name serves.
pub struct Api {
    pub(crate) model: &'static Model,
    pub(crate) handlers: HashMap<&'static str, Handler>,
    pub(crate) plain_handlers: HashMap<&'static str, PlainHandler>,
}

impl Api {
    pub fn new(model: &'static Model) -> Self {
        Self { model, handlers: HashMap::new(), plain_handlers: HashMap::new() }
    }

    /// Serves the route called `name`, of a model whose protocol is `Iceberg`.
    pub fn add_plain<F>(
        &mut self,
        name: &'static str,
        handler: impl Fn(PlainCall) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = Result<Response<Bytes>, ApiError>> + Send + 'static,
    {
        self.plain_handlers.insert(name, Box::new(move |call| handler(call).boxed()));
    }

    /// Also serves the operations of `other`, whose requests are signed for the same name.
    pub fn with(mut self, other: Self) -> Self {
        self.handlers.extend(other.handlers);
        self
    }

    pub fn add<S: Service, O: Operation<S>>(&mut self, service: &Arc<S>) {
        let service = service.clone();
        self.handlers.insert(O::NAME, Box::new(move |call| start::<S, O>(service.clone(), call)));
    }
}

fn start<S: Service, O: Operation<S>>(service: Arc<S>, call: Call) -> Result<Running, ApiError> {
    let Call { input, mut output, protocol, caller, authorizer, request_id } = call;
    let request: O = input.read().map_err(|invalid| S::refuse(O::NAME, invalid))?;
    for access in request.access(&service, &caller).map_err(Into::into)? {
        authorizer.authorize(&caller, &access)?;
    }
    let request_id = if protocol == Protocol::Query { request_id.into() } else { String::new() };
    let running = async move {
        let response = request.run(&service, &caller).await.map_err(Into::into)?;
        match protocol {
            Protocol::RestXml if O::XML_ROOT.is_empty() => response.put_fields(&mut output),
            Protocol::Query => output.structure(&format!("{}Response", O::NAME), |out| {
                out.structure(&format!("{}Result", O::NAME), |out| response.put_fields(out));
                out.structure("ResponseMetadata", |out| out.text("RequestId", &request_id));
            }),
            _ => output.structure(O::XML_ROOT, |out| response.put_fields(out)),
        }
        Ok(output)
    };
    Ok(running.boxed())
}
