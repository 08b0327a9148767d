//! Signs and sends requests, and turns the errors of every protocol into one type.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, HOST};
use http::request::Builder;
use http::{Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use lakeyard_protocol::{Signer, sign};
use quick_xml::events::Event;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::terminal::printable_lines;

const CONNECT_MAX: Duration = Duration::from_secs(10);

/// A request that the server refused.
#[derive(Debug, thiserror::Error)]
#[error("{}: {}", printable_lines(.code), printable_lines(.message))]
pub struct Refusal {
    pub status: StatusCode,
    pub code: String,
    message: String,
}

impl Refusal {
    fn of(response: &Response<Bytes>) -> Self {
        let (status, body) = (response.status(), response.body());
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let member = |in_json: &str, in_xml| {
            json[in_json].as_str().map(str::to_owned).or_else(|| xml_text(body, in_xml))
        };
        let code = member("__type", "Code").unwrap_or_else(|| status.to_string());
        let message = member("Message", "Message").unwrap_or_else(|| "no reason given".into());
        Self { status, code, message }
    }
}

/// `None` in place of a refusal that the caller expects.
pub fn unless<T>(outcome: Result<T>, is_expected: impl Fn(&Refusal) -> bool) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.downcast_ref().is_some_and(is_expected) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// The text of the first element called `name`.
pub fn xml_text(document: &[u8], name: &str) -> Option<String> {
    let mut reader = quick_xml::Reader::from_str(str::from_utf8(document).ok()?);
    loop {
        match reader.read_event().ok()? {
            Event::Start(tag) if tag.name().as_ref() == name.as_bytes() => {
                let text = reader.read_text(tag.name()).ok()?;
                return Some(quick_xml::escape::unescape(&text).ok()?.into_owned());
            }
            Event::Eof => return None,
            _ => {}
        }
    }
}

/// Clones share their connections.
#[derive(Clone)]
pub struct Client {
    http: legacy::Client<HttpConnector, Full<Bytes>>,
    host: Arc<str>,
    how_to_start: Arc<str>,
    pub signer: Arc<Signer>,
}

impl Client {
    /// `how_to_start` ends the message for a server that does not answer.
    pub fn new(endpoint: &str, signer: Signer, how_to_start: String) -> Result<Self> {
        let uri = endpoint.parse::<Uri>().unwrap_or_default();
        let host = match (uri.scheme_str(), uri.authority(), uri.path(), uri.query()) {
            (Some("http"), Some(host), "/", None) if !host.as_str().contains('@') => host.as_str(),
            (Some("https"), ..) => bail!("https endpoints are not supported: {endpoint}"),
            _ => bail!("the endpoint '{endpoint}' is not of the form http://HOST:PORT"),
        };
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        connector.set_connect_timeout(Some(CONNECT_MAX));
        Ok(Self {
            http: legacy::Client::builder(TokioExecutor::new()).build(connector),
            host: host.into(),
            how_to_start: how_to_start.into(),
            signer: Arc::new(signer),
        })
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.host)
    }

    /// Without the port, and without the brackets of an IPv6 address.
    pub fn host_name(&self) -> &str {
        let name = self.host.rsplit_once(':').filter(|(_, port)| !port.ends_with(']'));
        name.map_or(&*self.host, |(name, _)| name).trim_matches(['[', ']'])
    }

    /// Sends a request whose URI is a path and a query. Any answer but a success is a [`Refusal`].
    pub async fn send(
        &self,
        service: &str,
        request: Builder,
        body: impl Into<Bytes>,
    ) -> Result<Response<Bytes>> {
        let body = body.into();
        let request = request.header(HOST, &*self.host).header(CONTENT_LENGTH, body.len());
        let (mut head, ()) = request.body(())?.into_parts();
        head.uri = format!("{}{}", self.endpoint(), head.uri).parse()?;
        sign(&mut head, &self.signer, service, &hex::encode(Sha256::digest(&body)))?;

        let lost = || format!("lost the connection to the server at {}", self.endpoint());
        let response = match self.http.request(Request::from_parts(head, Full::new(body))).await {
            Err(error) if error.is_connect() => {
                let error = anyhow!(error);
                let (endpoint, cause) = (self.endpoint(), error.root_cause());
                bail!("no server answers at {endpoint}: {cause}. {}", self.how_to_start);
            }
            response => response.with_context(lost)?,
        };
        let (head, body) = response.into_parts();
        let body = body.collect().await.with_context(lost)?.to_bytes();
        let response = Response::from_parts(head, body);
        if !response.status().is_success() {
            return Err(Refusal::of(&response).into());
        }
        Ok(response)
    }

    pub async fn check_health(&self) -> Result<()> {
        self.send("lakeyard", Request::get("/_lakeyard/health"), "").await.map(drop)
    }

    pub async fn athena<T: DeserializeOwned>(&self, operation: &str, input: Value) -> Result<T> {
        self.json_1_1("athena", &format!("AmazonAthena.{operation}"), input).await
    }

    pub async fn glue(&self, operation: &str, input: Value) -> Result<Value> {
        self.json_1_1("glue", &format!("AWSGlue.{operation}"), input).await
    }

    pub async fn serverless(&self, operation: &str, input: Value) -> Result<Value> {
        self.json_1_1("redshift-serverless", &format!("RedshiftServerless.{operation}"), input)
            .await
    }

    /// Answers the reply's XML.
    pub async fn iam(&self, action: &str, parameters: &[(&str, &str)]) -> Result<Bytes> {
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("Action", action), ("Version", "2010-05-08")])
            .extend_pairs(parameters)
            .finish();
        let request = Request::post("/").header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        Ok(self.send("iam", request, form).await?.into_body())
    }

    /// Calls one of lakeyard's own routes: a POST with an input, and a GET without.
    pub async fn own<T: DeserializeOwned>(&self, route: &str, input: Option<Value>) -> Result<T> {
        let path = format!("/_lakeyard/{route}");
        let response = match input {
            Some(input) => {
                let request = Request::post(path).header(CONTENT_TYPE, "application/json");
                self.send("lakeyard", request, input.to_string()).await?
            }
            None => self.send("lakeyard", Request::get(path), "").await?,
        };
        decode(&response)
    }

    async fn json_1_1<T: DeserializeOwned>(
        &self,
        service: &str,
        target: &str,
        input: Value,
    ) -> Result<T> {
        let request = Request::post("/")
            .header(CONTENT_TYPE, "application/x-amz-json-1.1")
            .header("x-amz-target", target);
        decode(&self.send(service, request, input.to_string()).await?)
    }
}

fn decode<T: DeserializeOwned>(response: &Response<Bytes>) -> Result<T> {
    serde_json::from_slice(response.body()).context("the server's answer is not lakeyard's")
}
