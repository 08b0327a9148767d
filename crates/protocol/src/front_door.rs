//! One request's way from its bytes to its operation and back.

use std::borrow::Cow;
use std::net::IpAddr;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use http::header::{CONNECTION, CONTENT_RANGE, CONTENT_TYPE, HOST, REFERER, USER_AGENT};
use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode};
use lakeyard_base::arn::DEFAULT_REGION;
use lakeyard_base::{Caller, Origin, Principal, id};

use crate::api::Call;
use crate::auth::{self, Claim, Seal, header_text};
use crate::body::RawBody;
use crate::target::{Query, bucket_in_host};
use crate::wire::{Bindings, Input, Node, Output, parse};
use crate::{
    Api, ApiError, Authorizer, Download, Fault, FaultKind, PlainCall, Protocol, Upload, route,
};

/// The largest request body that is not streamed.
const DOCUMENT_MAX: u64 = 16 << 20;
const HEALTH_PATH: &str = "/_lakeyard/health";
const ICEBERG_PATH: &str = "/iceberg/";
/// What an Iceberg client asks first. Unsigned, these are not taken for objects of S3.
const ICEBERG_OPENINGS: [&str; 2] = ["/iceberg/v1/config", "/iceberg/v1/oauth/tokens"];
const TARGET: &str = "x-amz-target";

pub struct DoorOptions {
    /// Host names under which `bucket.name` addresses a bucket.
    pub domains: Vec<String>,
    /// Whether S3 takes signature version 2, with which boto3 presigns by default.
    pub allow_sigv2: bool,
}

pub struct FrontDoor {
    /// Serves what is unsigned, or signed with version 2.
    s3: Api,
    others: Vec<Api>,
    authorizer: Arc<dyn Authorizer>,
    options: DoorOptions,
}

/// A request whose service is known.
struct Arrival<'a> {
    api: &'a Api,
    protocol: Protocol,
    head: Parts,
    query: Query,
    claim: Option<Claim>,
    peer: IpAddr,
    request_id: &'a str,
}

impl FrontDoor {
    pub fn new(
        s3: Api,
        others: Vec<Api>,
        authorizer: Arc<dyn Authorizer>,
        options: DoorOptions,
    ) -> Self {
        Self { s3, others, authorizer, options }
    }

    pub(crate) async fn answer(
        &self,
        head: Parts,
        body: RawBody,
        peer: IpAddr,
    ) -> Response<Download> {
        if head.method.is_safe() && head.uri.path() == HEALTH_PATH {
            return Response::new(Download::Bytes(Bytes::from_static(b"ok\n")));
        }
        let (request_id, withheld) = (id::capitals(16), body.withheld());
        let (mut api, mut protocol) = (&self.s3, Protocol::RestXml);
        let outcome = async {
            let query = Query::parse(head.uri.query())?;
            let claim = Claim::of(&head, &query, self.options.allow_sigv2);
            let found = self.api_for(&head, claim.as_ref().ok().and_then(Option::as_ref));
            api = found.as_ref().map_or(api, |found| found);
            protocol = protocol_of(&head, found.as_ref().ok().copied());
            let (claim, request_id) = (claim?, request_id.as_str());
            let arrival = Arrival { api: found?, protocol, head, query, claim, peer, request_id };
            match protocol {
                Protocol::Iceberg => self.run_plain(arrival, body).await,
                _ => self.run(arrival, body).await,
            }
        };
        let outcome = AssertUnwindSafe(outcome).catch_unwind().await;
        let mut response = outcome
            .unwrap_or_else(|_| Err(ApiError::internal("the operation panicked")))
            .unwrap_or_else(|error| error.respond(protocol, api.model, &request_id));
        let name =
            if protocol == Protocol::RestXml { "x-amz-request-id" } else { "x-amzn-requestid" };
        if let Ok(request_id) = HeaderValue::try_from(request_id) {
            response.headers_mut().insert(name, request_id);
        }
        // A client that was never told to continue cannot safely reuse the connection.
        if withheld.is_some_and(|withheld| withheld.still()) {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    fn api_for(&self, head: &Parts, claim: Option<&Claim>) -> Result<&Api, Fault> {
        let is_iceberg = |api: &&Api| api.model.protocol == Protocol::Iceberg;
        if self.is_for_iceberg(head, claim)
            && let Some(api) = self.others.iter().find(is_iceberg)
        {
            return Ok(api);
        }
        let Some(name) = claim.map(|claim| claim.service.as_str()) else {
            if head.headers.contains_key(TARGET) || head.uri.path().starts_with("/_lakeyard/") {
                return Err(FaultKind::Unsigned.because("Missing Authentication Token"));
            }
            return Ok(&self.s3);
        };
        let mut apis = std::iter::once(&self.s3).chain(&self.others).filter(|api| !is_iceberg(api));
        apis.find(|api| api.model.signing_name == name).ok_or_else(|| {
            let message = format!("lakeyard does not serve the service '{name}'.");
            FaultKind::UnsupportedOperation.because(message)
        })
    }

    /// What is signed for S3 stays with S3, where a bucket may be called `iceberg`.
    fn is_for_iceberg(&self, head: &Parts, claim: Option<&Claim>) -> bool {
        let path = head.uri.path();
        match claim {
            _ if !path.starts_with(ICEBERG_PATH) || head.headers.contains_key(TARGET) => false,
            Some(claim) => claim.service != self.s3.model.signing_name,
            None => ICEBERG_OPENINGS.contains(&path) && self.bucket_in_host(head).is_none(),
        }
    }

    fn bucket_in_host<'a>(&self, head: &'a Parts) -> Option<&'a str> {
        bucket_in_host(header_text(&head.headers, HOST.as_str())?, &self.options.domains)
    }

    async fn run_plain(
        &self,
        mut arrival: Arrival<'_>,
        body: RawBody,
    ) -> Result<Response<Download>, ApiError> {
        let (api, path) = (arrival.api, arrival.head.uri.path().to_owned());
        let signing_name = api.model.signing_name;
        if arrival.claim.as_ref().is_none_or(|claim| claim.service != signing_name) {
            let message = format!(
                "Requests must be signed with SigV4 for the service '{signing_name}'. Set \
                 rest.sigv4-enabled to true and rest.signing-name to {signing_name}."
            );
            return Err(FaultKind::Unsigned.because(message).into());
        }
        let (caller, _, body) = self.authenticate(&mut arrival, &path, body).await?;
        let Arrival { head: Parts { method, headers, .. }, query, .. } = arrival;
        let route = route::find(api.model.routes, &method, &path, &query, &headers)?;
        let handler =
            api.plain_handlers.get(route.name).ok_or_else(|| unsupported(api, route.name))?;
        let call = PlainCall { caller, headers, body, labels: route.labels(&path)?, query };
        Ok(handler(call).await?.map(Download::Bytes))
    }

    async fn run(
        &self,
        mut arrival: Arrival<'_>,
        body: RawBody,
    ) -> Result<Response<Download>, ApiError> {
        let Arrival { api, protocol, request_id, .. } = arrival;
        let is_s3 = protocol == Protocol::RestXml;
        let path = match self.bucket_in_host(&arrival.head).filter(|_| is_s3) {
            Some(bucket) => format!("/{bucket}{}", arrival.head.uri.path()),
            None => arrival.head.uri.path().to_owned(),
        };
        let (caller, mut upload, document) = self.authenticate(&mut arrival, &path, body).await?;
        let Arrival { head, query, .. } = &arrival;

        let (mut labels, mut status, mut streams) = (Vec::new(), StatusCode::OK, false);
        let (name, mut node): (Cow<str>, _) = match protocol {
            Protocol::Json | Protocol::Json10 => {
                let target = header_text(&head.headers, TARGET).unwrap_or_default();
                (target.rsplit('.').next().unwrap_or_default().into(), None)
            }
            Protocol::Query => {
                let (action, node) = parse::form(&document, query)?;
                (action.into(), Some(node))
            }
            Protocol::RestJson | Protocol::RestXml | Protocol::Iceberg => {
                let route =
                    route::find(api.model.routes, &head.method, &path, query, &head.headers)?;
                (labels, streams) = (route.labels(&path)?, route.streams);
                status = StatusCode::from_u16(route.status).unwrap_or_default();
                if let Some(upload) = upload.as_mut().filter(|_| route.checksummed) {
                    upload.expect_checksum(&head.headers)?;
                }
                (route.name.into(), None)
            }
        };
        let Some(handler) = api.handlers.get(&*name) else {
            return Err(unsupported(api, &name).into());
        };
        if let Some(upload) = upload.take_if(|_| !streams) {
            let document = upload.read_all(DOCUMENT_MAX).await?;
            node = Some(parse::xml(&document)?);
        } else if matches!(protocol, Protocol::Json | Protocol::Json10 | Protocol::RestJson) {
            node = Some(parse::json(&document)?);
        }

        let is_rest = matches!(protocol, Protocol::RestJson | Protocol::RestXml);
        let bindings =
            is_rest.then_some(Bindings { headers: &head.headers, query, labels, upload });
        let input = Input::new(node.unwrap_or(Node::Null), bindings).map_err(Fault::from)?;
        let mut output = Output::new(protocol.syntax(), is_rest);
        output.namespace = api.model.namespace;
        let authorizer = &*self.authorizer;
        let running = handler(Call { input, output, protocol, caller, authorizer, request_id })?;
        let mut output = running.await?;
        if let Some(fault) = output.fault.take() {
            return Err(fault.into());
        }
        if output.headers.contains_key(CONTENT_RANGE) {
            status = StatusCode::PARTIAL_CONTENT;
        }
        Ok(output.respond(status, protocol))
    }

    /// Checks the signature. S3's body is checked as it is read, and any other is read first.
    async fn authenticate(
        &self,
        arrival: &mut Arrival<'_>,
        path: &str,
        mut body: RawBody,
    ) -> Result<(Caller, Option<Upload>, Bytes), Fault> {
        let Arrival { head, query, claim, .. } = arrival;
        let signer = claim.as_ref().map(|claim| {
            let found = self.authorizer.credentials(&claim.access_key_id, claim.token.as_deref());
            found.map(|credentials| (claim, credentials))
        });
        let signer = signer.transpose()?;
        let (upload, document) = match &signer {
            Some((claim, credentials)) if arrival.protocol != Protocol::RestXml => {
                let document = body.read_all(DOCUMENT_MAX).await?;
                claim.verify_document(head, query, &document, &credentials.secret)?;
                (None, document)
            }
            Some((claim, credentials)) => {
                let seal = claim.verify_s3(head, query, path, &credentials.secret)?;
                (Some(Upload::new(body, &head.headers, seal)?), Bytes::new())
            }
            None => {
                let seal = Seal::declared(auth::payload_hash(&head.headers), None)?;
                (Some(Upload::new(body, &head.headers, seal)?), Bytes::new())
            }
        };
        let text =
            |name: http::HeaderName| header_text(&head.headers, name.as_str()).map(str::to_owned);
        let origin = Origin {
            source_ip: Some(arrival.peer),
            user_agent: text(USER_AGENT),
            referer: text(REFERER),
            host: text(HOST),
            ..Origin::default()
        };
        let (principal, region) = match signer {
            Some((claim, credentials)) => (credentials.principal, claim.region.as_str()),
            None => (Arc::new(Principal::Anonymous), DEFAULT_REGION),
        };
        Ok((Caller { principal, region: region.into(), origin }, upload, document))
    }
}

/// The protocol in which to answer. For a service that we lack, it is the one the request looks like.
fn protocol_of(head: &Parts, api: Option<&Api>) -> Protocol {
    let has_target = head.headers.contains_key(TARGET);
    let content_type = header_text(&head.headers, CONTENT_TYPE.as_str()).unwrap_or_default();
    match api.map(|api| api.model.protocol) {
        Some(Protocol::RestJson) | None if has_target => Protocol::Json,
        Some(protocol) => protocol,
        None if head.method == Method::POST && content_type.contains("urlencoded") => {
            Protocol::Query
        }
        None => Protocol::RestJson,
    }
}

fn unsupported(api: &Api, operation: &str) -> Fault {
    match operation {
        "" => FaultKind::UnknownOperation.because("The request names no operation."),
        _ => FaultKind::UnsupportedOperation.because(format!(
            "lakeyard does not support the operation {}:{operation}.",
            api.model.signing_name
        )),
    }
}
