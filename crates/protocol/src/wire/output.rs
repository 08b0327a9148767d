//! Writes a response's members as JSON or XML, and as headers.

use crc_fast::CrcAlgorithm;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};

use crate::{Download, Fault, FaultKind, Protocol};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Syntax {
    Json,
    Xml,
}

/// In JSON, a value with an empty name is an item of a list or the document itself.
pub struct Output {
    pub(super) syntax: Syntax,
    /// Whether members that the model binds to headers go there.
    pub(super) is_rest: bool,
    bytes: Vec<u8>,
    pub(super) download: Option<Download>,
    pub(crate) headers: HeaderMap,
    /// Goes on the first XML element.
    pub(crate) namespace: Option<&'static str>,
    pub(crate) fault: Option<Fault>,
}

impl Output {
    pub(crate) fn new(syntax: Syntax, is_rest: bool) -> Self {
        let (bytes, headers) = (Vec::new(), HeaderMap::new());
        Self { syntax, is_rest, bytes, download: None, headers, namespace: None, fault: None }
    }

    fn push(&mut self, parts: &[&str]) {
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part.as_bytes()));
    }

    fn open(&mut self, name: &str) {
        if self.syntax == Syntax::Json {
            if !matches!(self.bytes.last(), None | Some(b'{' | b'[' | b':')) {
                self.bytes.push(b',');
            }
            if !name.is_empty() {
                self.push(&["\"", name, "\":"]);
            }
        } else if self.bytes.is_empty() {
            self.push(&["<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<", name]);
            if let Some(namespace) = self.namespace {
                self.push(&[" xmlns=\"", namespace, "\""]);
            }
            self.bytes.push(b'>');
        } else {
            self.push(&["<", name, ">"]);
        }
    }

    /// `brackets` are those of JSON.
    pub(super) fn nest(&mut self, name: &str, brackets: [&str; 2], inside: impl FnOnce(&mut Self)) {
        self.open(name);
        if self.syntax == Syntax::Json {
            self.push(&brackets[..1]);
            inside(self);
            self.push(&brackets[1..]);
        } else {
            inside(self);
            self.push(&["</", name, ">"]);
        }
    }

    pub(crate) fn structure(&mut self, name: &str, members: impl FnOnce(&mut Self)) {
        self.nest(name, ["{", "}"], members);
    }

    /// A number or a boolean.
    pub(crate) fn bare(&mut self, name: &str, text: &str) {
        self.nest(name, ["", ""], |out| out.push(&[text]));
    }

    pub(crate) fn text(&mut self, name: &str, text: &str) {
        self.nest(name, ["", ""], |out| match out.syntax {
            Syntax::Json => {
                serde_json::to_writer(&mut out.bytes, text).expect("a Vec takes any string")
            }
            Syntax::Xml => out.escape_xml(text),
        });
    }

    /// A value that its owner writes as JSON.
    pub fn json(&mut self, name: &str, write: impl FnOnce(&mut Vec<u8>)) {
        self.nest(name, ["", ""], |out| write(&mut out.bytes));
    }

    pub(crate) fn into_text(self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    /// The key of a JSON map's next value.
    pub(super) fn key(&mut self, key: &str) {
        self.text("", key);
        self.bytes.push(b':');
    }

    fn escape_xml(&mut self, mut text: &str) {
        let is_special = |byte: u8| matches!(byte, b'&' | b'<' | b'>' | b'"' | ..b' ');
        while let Some(at) = text.bytes().position(is_special) {
            self.push(&[&text[..at]]);
            match text.as_bytes()[at] {
                b'&' => self.push(&["&amp;"]),
                b'<' => self.push(&["&lt;"]),
                b'>' => self.push(&["&gt;"]),
                b'"' => self.push(&["&quot;"]),
                control => self.push(&["&#", itoa::Buffer::new().format(control), ";"]),
            }
            text = &text[at + 1..];
        }
        self.push(&[text]);
    }

    pub(super) fn header(&mut self, name: &str, value: String) {
        let entry =
            HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.into_bytes()).ok());
        if entry.is_none_or(|(name, value)| self.headers.try_insert(name, value).is_err()) {
            let message = format!("The value for {name} cannot be sent as a header.");
            self.fault = Some(FaultKind::InvalidArgument.because(message));
        }
    }

    pub(crate) fn respond(mut self, status: StatusCode, protocol: Protocol) -> Response<Download> {
        if !self.bytes.is_empty() {
            let content_type = match protocol {
                Protocol::Json => "application/x-amz-json-1.1",
                Protocol::Json10 => {
                    let crc = crc_fast::checksum(CrcAlgorithm::Crc32IsoHdlc, &self.bytes);
                    self.headers.insert(HeaderName::from_static("x-amz-crc32"), crc.into());
                    "application/x-amz-json-1.0"
                }
                Protocol::RestJson | Protocol::Iceberg => "application/json",
                Protocol::Query => "text/xml",
                Protocol::RestXml => "application/xml",
            };
            self.headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        }
        let mut response =
            Response::new(self.download.unwrap_or(Download::Bytes(self.bytes.into())));
        (*response.status_mut(), *response.headers_mut()) = (status, self.headers);
        response
    }
}
