//! A connection to the warehouse: PostgreSQL's messages over TCP, and the MD5 login.

use anyhow::{Context, Result, anyhow, bail};
use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::message::backend::{ErrorFields, Message};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::Login;
use crate::terminal::{note, printable_lines};

const READ_BYTES: usize = 64 << 10;
const LOST: &str = "lost the connection to the warehouse";

pub struct Link {
    socket: TcpStream,
    received: BytesMut,
    /// The process id and the secret that cancel its statement.
    key: (i32, i32),
}

/// An error or a notice, as psql words it.
pub fn worded(mut fields: ErrorFields<'_>) -> Result<String> {
    let mut text = String::new();
    while let Some(field) = fields.next()? {
        let label = match field.type_() {
            b'S' => "",
            b'M' => ": ",
            b'D' => "\nDETAIL: ",
            b'H' => "\nHINT: ",
            b'W' => "\nCONTEXT: ",
            _ => continue,
        };
        text.extend([label, &String::from_utf8_lossy(field.value_bytes())]);
    }
    Ok(printable_lines(text.strip_prefix("ERROR: ").unwrap_or(&text)))
}

impl Link {
    pub async fn open(login: &Login, database: &str) -> Result<Self> {
        let Login { host, port, user, password } = login;
        let socket = TcpStream::connect((host.as_str(), *port)).await;
        let socket =
            socket.with_context(|| format!("no warehouse answers at {host}, port {port}"))?;
        socket.set_nodelay(true)?;
        let mut link = Self { socket, received: BytesMut::new(), key: (0, 0) };
        let settings =
            [("user", user.as_str()), ("database", database), ("application_name", "lakeyard sql")];
        link.send(|out| frontend::startup_message(settings, out)).await?;
        loop {
            match link.next().await? {
                Message::AuthenticationMd5Password(asked) => {
                    let hash = md5_hash(user.as_bytes(), password.as_bytes(), asked.salt());
                    link.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
                }
                Message::BackendKeyData(key) => link.key = (key.process_id(), key.secret_key()),
                Message::ErrorResponse(error) => bail!(worded(error.fields())?),
                Message::ReadyForQuery(_) => return Ok(link),
                _ => {}
            }
        }
    }

    pub async fn send(
        &mut self,
        write: impl FnOnce(&mut BytesMut) -> std::io::Result<()>,
    ) -> Result<()> {
        let mut message = BytesMut::new();
        write(&mut message)?;
        self.socket.write_all(&message).await.context(LOST)
    }

    /// Prints notices on the way. Dropping it loses no message.
    pub async fn next(&mut self) -> Result<Message> {
        loop {
            match Message::parse(&mut self.received)? {
                Some(Message::NoticeResponse(notice)) => note(worded(notice.fields())?),
                Some(message) => return Ok(message),
                None => {
                    self.received.reserve(READ_BYTES);
                    if self.socket.read_buf(&mut self.received).await.context(LOST)? == 0 {
                        return Err(anyhow!(LOST));
                    }
                }
            }
        }
    }

    /// Asks, on a connection of its own, that the running statement be stopped.
    pub async fn cancel(&self) -> Result<()> {
        let (mut socket, mut request) =
            (TcpStream::connect(self.socket.peer_addr()?).await?, BytesMut::new());
        frontend::cancel_request(self.key.0, self.key.1, &mut request);
        socket.write_all(&request).await?;
        // The server closes it once the request has been passed on.
        socket.read_to_end(&mut Vec::new()).await.map(drop).context(LOST)
    }
}
