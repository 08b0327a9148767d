//! The two directions of a connection: whole messages in, and one buffer of replies out.

use std::io;

use bytes::{Buf, BytesMut};
use lakeyard_sql::Error;
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use pgwire::messages::{DecodeContext, Message, PgWireFrontendMessage, ProtocolVersion};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};

/// Room for the longest statement, or for parameters as long as a few of the largest values.
const MESSAGE_BYTES_MAX: usize = 64 << 20;
/// How far we read ahead of the message that is being answered.
const AHEAD_BYTES_MAX: usize = 16 << 20;
const READ_BYTES: usize = 16 << 10;
/// Replies wait until the client asks for them or there are this many bytes.
pub(crate) const WRITE_BYTES: usize = 128 << 10;
/// A message's type and length.
const HEAD_BYTES: usize = 5;

pub(crate) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// What ends a request early.
pub(crate) enum Failure {
    /// The request fails, and the connection goes on.
    Error(Error),
    /// The client is told why the connection ends.
    Fatal(Error),
    Gone,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl From<io::Error> for Failure {
    fn from(_: io::Error) -> Self {
        Self::Gone
    }
}

pub(crate) fn violation(cause: impl Into<String>) -> Error {
    Error::state("08P01", cause)
}

/// Refuses what is not UTF-8 or holds a NUL, which no text may.
pub(crate) fn text(bytes: &[u8]) -> Result<&str, Error> {
    let bad = match str::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => return Ok(text),
        Ok(_) => 0,
        Err(error) => bytes[error.valid_up_to()],
    };
    Err(Error::state("22021", format!("invalid byte sequence for encoding \"UTF8\": 0x{bad:02x}")))
}

pub(crate) fn split(socket: Box<dyn Socket>) -> (Input, Output) {
    let (reader, writer) = tokio::io::split(socket);
    let mut context = DecodeContext::new(ProtocolVersion::PROTOCOL3_0);
    context.authentication_in_progress = true;
    (Input { reader, buffer: BytesMut::new(), context }, Output { writer, buffer: BytesMut::new() })
}

pub(crate) fn join(input: Input, output: Output) -> Box<dyn Socket> {
    input.reader.unsplit(output.writer)
}

pub(crate) struct Input {
    reader: ReadHalf<Box<dyn Socket>>,
    buffer: BytesMut,
    /// How far the start-up has come, which decides how the next bytes are read.
    pub context: DecodeContext,
}

pub(crate) struct Request {
    pub message: PgWireFrontendMessage,
    /// Why its SQL cannot be used. The decoder would replace bad bytes without a word.
    pub flaw: Option<Error>,
}

impl Input {
    /// Loses nothing if it is dropped midway.
    pub async fn next(&mut self) -> Result<Request, Failure> {
        loop {
            let flaw = self.inspect()?;
            match PgWireFrontendMessage::decode(&mut self.buffer, &self.context) {
                Ok(Some(message)) => return Ok(Request { message, flaw }),
                Ok(None) => self.read().await?,
                Err(error) => {
                    return Err(Failure::Fatal(violation(format!("invalid message: {error}"))));
                }
            }
        }
    }

    /// Resolves when the client has gone. What it sends meanwhile is kept for [`Self::next`].
    pub async fn closed(&mut self) {
        while self.buffer.len() < AHEAD_BYTES_MAX {
            if self.read().await.is_err() {
                return;
            }
        }
        std::future::pending().await
    }

    pub fn has_unread(&self) -> bool {
        !self.buffer.is_empty()
    }

    /// Whether the next message has arrived and executes this portal.
    pub fn executes_next(&self, portal: &str) -> bool {
        let body = self.head().filter(|(kind, _)| *kind == b'E').and_then(|(_, n)| self.body(n));
        body.is_some_and(|body| body.split(|byte| *byte == 0).next() == Some(portal.as_bytes()))
    }

    async fn read(&mut self) -> Result<(), Failure> {
        if self.buffer.is_empty() && self.buffer.try_reclaim(WRITE_BYTES * 8) {
            // One large message must not keep its memory for the life of the connection.
            self.buffer = BytesMut::new();
        }
        self.buffer.reserve(READ_BYTES);
        match self.reader.read_buf(&mut self.buffer).await? {
            0 => Err(Failure::Gone),
            _ => Ok(()),
        }
    }

    /// The next message's type, and its length without that byte.
    fn head(&self) -> Option<(u8, usize)> {
        let mut head = self.buffer.get(..HEAD_BYTES)?;
        Some((head.get_u8(), head.get_u32() as usize))
    }

    fn body(&self, length: usize) -> Option<&[u8]> {
        self.buffer.get(HEAD_BYTES..length + 1)
    }

    /// Checks the next message before it is decoded. Until the login, pgwire's small limits hold.
    fn inspect(&self) -> Result<Option<Error>, Failure> {
        let Some((kind, length)) = self.head().filter(|_| !self.context.authentication_in_progress)
        else {
            return Ok(None);
        };
        if length > MESSAGE_BYTES_MAX {
            let cause = format!("a message may have {MESSAGE_BYTES_MAX} bytes, not {length}");
            return Err(Failure::Fatal(Error::state("54000", cause)));
        }
        let (Some(body), b'Q' | b'P') = (self.body(length), kind) else { return Ok(None) };
        if kind == b'Q' {
            return Ok(match body.strip_suffix(b"\0") {
                Some(sql) => text(sql).err(),
                None => Some(violation("invalid string in message")),
            });
        }
        Ok(body.split(|byte| *byte == 0).take(2).find_map(|part| text(part).err()))
    }
}

pub(crate) struct Output {
    writer: WriteHalf<Box<dyn Socket>>,
    /// Always ends with a whole message.
    pub buffer: BytesMut,
}

impl Output {
    pub fn send(&mut self, message: impl Message) {
        let length = self.buffer.len();
        if let Err(error) = message.encode(&mut self.buffer) {
            tracing::warn!(%error, "could not encode a reply");
            self.buffer.truncate(length);
        }
    }

    pub fn error(&mut self, severity: &str, error: &Error, position: Option<usize>) {
        let position = position.map(|position| position.to_string());
        self.send(ErrorResponse::new(fields([
            (b'S', Some(severity)),
            (b'C', Some(error.sqlstate())),
            (b'M', Some(error.cause())),
            (b'D', error.detail()),
            (b'H', error.hint()),
            (b'P', position.as_deref()),
            (b'W', error.context()),
        ])));
    }

    pub fn notice(&mut self, severity: &str, sqlstate: &str, message: &str) {
        let parts = [(b'S', Some(severity)), (b'C', Some(sqlstate)), (b'M', Some(message))];
        self.send(NoticeResponse::new(fields(parts)));
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        let is_outsize = self.buffer.len() > WRITE_BYTES * 8;
        self.writer.write_all_buf(&mut self.buffer).await?;
        if is_outsize {
            self.buffer = BytesMut::new();
        }
        self.writer.flush().await
    }

    pub async fn flush_if_full(&mut self) -> io::Result<()> {
        if self.buffer.len() >= WRITE_BYTES { self.flush().await } else { Ok(()) }
    }

    pub async fn close(&mut self) -> io::Result<()> {
        self.flush().await?;
        self.writer.shutdown().await
    }
}

fn fields<const N: usize>(parts: [(u8, Option<&str>); N]) -> Vec<(u8, String)> {
    // A NUL would end the field early, and let the rest pass for other fields.
    parts.into_iter().filter_map(|(code, text)| Some((code, text?.replace('\0', "\\0")))).collect()
}
