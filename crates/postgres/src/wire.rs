//! Messages in and out of one socket, within the server's limits on their size and on waiting.

use std::time::Duration;

use bytes::{BufMut, BytesMut};
use freshet_session::Denial;
use freshet_settings::Settings;
use futures_util::FutureExt;
use pgwire::messages::{DecodeContext, Message, PgWireFrontendMessage as Incoming, ProtocolVersion};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use crate::error::{Error, Result, code};

/// Output beyond this is sent before more is made, and a buffer beyond this is given back once it is empty.
const BUFFER_BYTES: usize = 64 << 10;
const READ_BYTES: usize = 8 << 10;
/// How long the last message may take to leave.
const FAREWELL: Duration = Duration::from_secs(1);

pub(crate) trait Socket: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> Socket for S {}

pub(crate) struct Wire {
    socket: Box<dyn Socket>,
    input: BytesMut,
    output: BytesMut,
    context: DecodeContext,
    largest: usize,
    too_large: Error,
    idle_timeout: Duration,
    stall_timeout: Duration,
}

impl Wire {
    /// Until [`Wire::allow_requests`], a message may be only as large as a login needs.
    pub fn new(socket: impl Socket, settings: &Settings) -> Wire {
        let mut context = DecodeContext::new(ProtocolVersion::PROTOCOL3_0);
        (context.awaiting_frontend_ssl, context.awaiting_frontend_startup) = (false, false);
        Wire {
            socket: Box::new(socket),
            input: BytesMut::new(),
            output: BytesMut::new(),
            context,
            largest: BUFFER_BYTES,
            too_large: Error::violation("this message is too large for a login"),
            idle_timeout: settings.limits.idle_connection,
            stall_timeout: settings.stall_timeout,
        }
    }

    pub fn allow_requests(&mut self, settings: &Settings) {
        self.largest = settings.limits.request_bytes;
        self.too_large = Denial::request_too_large("a message", settings).into();
    }

    pub fn socket(&mut self) -> &mut dyn Socket {
        &mut *self.socket
    }

    /// Sends what has been written before it waits, so the replies to messages that came together leave together.
    pub async fn receive(&mut self) -> Result<Incoming> {
        if self.is_full() {
            self.flush().await?;
        }
        loop {
            if let Some(length) = self.whole_message()? {
                check_is_utf8(&self.input[..length])?;
                let decoded = Incoming::decode(&mut self.input, &self.context);
                let malformed =
                    |cause: &dyn ToString| Error::violation(cause.to_string()).within("a malformed message");
                return decoded
                    .map_err(|error| malformed(&error).fatal())?
                    .ok_or_else(|| malformed(&"it is cut").fatal());
            }
            self.flush().await?;
            let message = "the connection was idle for too long (ksql.idle.connection.timeout.seconds)";
            timeout(self.idle_timeout, self.read())
                .await
                .map_err(|_| Error::new(code::IDLE_TIMEOUT, message).fatal())??;
        }
    }

    /// Whether [`Wire::receive`] would not have to wait.
    pub fn has_message(&mut self) -> Result<bool> {
        while self.whole_message()?.is_none() {
            if self.read().now_or_never().transpose()?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Waits until the client has gone. What it sends meanwhile is kept.
    pub async fn closed(&mut self) -> Error {
        while self.input.len() < BUFFER_BYTES {
            if let Err(error) = self.read().await {
                return error;
            }
        }
        std::future::pending().await
    }

    pub fn send(&mut self, message: impl Message) {
        let start = self.output.len();
        if let Err(error) = message.encode(&mut self.output) {
            self.output.truncate(start);
            self.send(Error::new(code::TOO_LARGE, error).into_message());
        }
    }

    /// For rows, whose bodies are made in a buffer that is used again.
    pub fn send_body(&mut self, kind: u8, body: &[u8]) {
        self.output.put_u8(kind);
        self.output.put_u32(body.len() as u32 + 4);
        self.output.put_slice(body);
    }

    pub fn is_full(&self) -> bool {
        self.output.len() >= BUFFER_BYTES
    }

    pub async fn flush(&mut self) -> Result<()> {
        let was_large = self.output.len() > 2 * BUFFER_BYTES;
        while !self.output.is_empty() {
            let Ok(written) = timeout(self.stall_timeout, self.socket.write_buf(&mut self.output)).await else {
                tracing::info!(
                    "a connection was closed, since its client read nothing: see freshet.client.stall.timeout.ms"
                );
                return Err(std::io::Error::from(std::io::ErrorKind::TimedOut).into());
            };
            if written? == 0 {
                return Err(gone());
            }
        }
        if was_large {
            self.output = BytesMut::new();
        }
        Ok(())
    }

    /// Tells the client why the connection ends, if it still listens.
    pub async fn close(mut self, cause: Option<Error>) {
        cause.into_iter().for_each(|error| self.send(error.fatal().into_message()));
        let farewell = async {
            self.flush().await?;
            Ok::<_, Error>(self.socket.shutdown().await?)
        };
        drop(timeout(FAREWELL, farewell).await);
    }

    async fn read(&mut self) -> Result<()> {
        if self.input.is_empty() && self.input.try_reclaim(2 * BUFFER_BYTES) {
            self.input = BytesMut::new();
        }
        self.input.reserve(READ_BYTES);
        if self.socket.read_buf(&mut self.input).await? == 0 { Err(gone()) } else { Ok(()) }
    }

    /// The length of the next message, if all of it is here.
    fn whole_message(&self) -> Result<Option<usize>> {
        let [_, a, b, c, d, ..] = self.input[..] else { return Ok(None) };
        match u32::from_be_bytes([a, b, c, d]) as usize {
            ..4 => Err(Error::violation("a malformed message: its length is less than 4").fatal()),
            length if length > self.largest => Err(self.too_large.clone().fatal()),
            length => Ok((length < self.input.len()).then_some(length + 1)),
        }
    }
}

fn gone() -> Error {
    std::io::Error::from(std::io::ErrorKind::UnexpectedEof).into()
}

/// `pgwire` would replace the bytes of a statement that are not UTF-8.
fn check_is_utf8(message: &[u8]) -> Result<()> {
    let strings = match message[0] {
        b'Q' => 1,
        b'P' => 2,
        _ => return Ok(()),
    };
    match message[5..].split(|&byte| byte == 0).take(strings).all(|text| str::from_utf8(text).is_ok()) {
        true => Ok(()),
        false => Err(Error::new(code::NOT_IN_REPERTOIRE, "the statement is not UTF-8").fatal()),
    }
}
