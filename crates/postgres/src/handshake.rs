//! From a new socket to a client that has logged in: TLS, the startup message, and a password or a token.

use bytes::BytesMut;
use freshet_server::{Exposure, Gate, Visitor};
use freshet_session::Session;
use pgwire::messages::cancel::CancelRequest;
use pgwire::messages::startup::{
    Authentication, BackendKeyData, GssEncRequest, NegotiateProtocolVersion, SecretKey, SslRequest, Startup,
};
use pgwire::messages::{DecodeContext, Message, PgWireFrontendMessage as Incoming, ProtocolVersion};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::cancel::Cancellers;
use crate::connection::Connection;
use crate::error::{Error, Result, code};
use crate::settings::{PgSettings, set_at_startup};
use crate::statement::Context;
use crate::wire::{Socket, Wire};

/// Postgres's own limit.
const MAX_STARTUP_BYTES: usize = 10_000;

/// How the client has reached the server.
struct Channel {
    is_encrypted: bool,
    is_loopback: bool,
    certificate: Option<String>,
}

/// `None` if the client only cancels a query, or is turned away. With a `refusal`, it is.
pub(crate) async fn greet(
    gate: &Gate,
    cancellers: &Cancellers,
    socket: TcpStream,
    refusal: Option<Error>,
) -> Option<Connection> {
    let (mut wire, channel, first) = negotiate(gate, socket).await?;
    let context = DecodeContext::new(ProtocolVersion::PROTOCOL3_0);
    let logged_in = match (first, refusal) {
        (Ok(mut first), _) if CancelRequest::is_cancel_request_packet(&first) => {
            let request = CancelRequest::decode(&mut first, &context).ok()??;
            cancellers.cancel((request.pid, request.secret_key.as_i32()?));
            wire.close(None).await;
            return None;
        }
        (Err(error), _) | (_, Some(error)) => Err(error),
        (Ok(mut first), None) => match Startup::decode(&mut first, &context) {
            Ok(Some(startup)) => start(gate, &mut wire, &channel, startup).await,
            _ => Err(Error::violation("this is no startup message of version 3 of the Postgres protocol")),
        },
    };
    match logged_in {
        Ok(context) => {
            let cancellation = cancellers.register();
            wire.send(Authentication::Ok);
            context.settings.reported().for_each(|status| wire.send(status));
            wire.send(BackendKeyData::new(cancellation.key.0, SecretKey::I32(cancellation.key.1)));
            wire.allow_requests(gate.engine().settings());
            Some(Connection::new(wire, context, cancellation))
        }
        Err(error) => {
            wire.close(Some(error)).await;
            None
        }
    }
}

/// Answers requests for encryption, and gives the first message after them.
async fn negotiate(gate: &Gate, mut socket: TcpStream) -> Option<(Wire, Channel, Result<BytesMut>)> {
    let settings = gate.engine().settings();
    let is_loopback = Exposure::of(socket.peer_addr().ok()?) == Exposure::Loopback;
    loop {
        match first_message(&mut socket).await {
            Ok(first) if SslRequest::is_ssl_request_packet(&first) && settings.tls.is_on => break,
            Ok(first)
                if SslRequest::is_ssl_request_packet(&first) || GssEncRequest::is_gss_enc_request_packet(&first) =>
            {
                socket.write_all(b"N").await.ok()?;
            }
            first => {
                let channel = Channel { is_encrypted: false, is_loopback, certificate: None };
                return Some((Wire::new(socket, settings), channel, first));
            }
        }
    }
    socket.write_all(b"S").await.ok()?;
    let (socket, certificate) = gate.secure(socket).await?;
    let mut wire = Wire::new(socket, settings);
    let first = first_message(wire.socket()).await;
    Some((wire, Channel { is_encrypted: true, is_loopback, certificate }, first))
}

/// Reads no byte beyond it, so nothing that came before TLS can pass for encrypted.
async fn first_message(socket: &mut dyn Socket) -> Result<BytesMut> {
    let length = socket.read_u32().await?;
    if !(8..=MAX_STARTUP_BYTES).contains(&(length as usize)) {
        return Err(Error::violation("this port speaks the Postgres protocol, and that is no startup message"));
    }
    let mut message = BytesMut::from(&length.to_be_bytes()[..]);
    message.resize(length as usize, 0);
    socket.read_exact(&mut message[4..]).await?;
    Ok(message)
}

async fn start(gate: &Gate, wire: &mut Wire, channel: &Channel, startup: Startup) -> Result<Context> {
    let (options, mut given): (Vec<_>, Vec<_>) =
        startup.parameters.into_iter().partition(|(name, _)| name.starts_with("_pq_."));
    if startup.protocol_number_minor > 0 || !options.is_empty() {
        let unknown = options.into_iter().map(|(name, _)| name).collect();
        wire.send(NegotiateProtocolVersion::new(Startup::PROTOCOL_VERSION_3_0, unknown));
    }
    let mut take = |name| given.extract_if(.., |(known, _)| known == name).last().map(|(_, value)| value);
    let (user, database) = (take("user").unwrap_or_default(), take("database"));
    let visitor = log_in(gate, wire, channel, &user).await?;
    let mut session = Session::of(gate.caller(&visitor)?);
    let known_as = if session.caller.name.is_empty() { &user } else { &*session.caller.name };
    let mut settings = PgSettings::new(known_as, database.as_deref().filter(|name| !name.is_empty()).unwrap_or(&user));
    set_at_startup(given, &mut settings, &mut session, gate.engine().settings())?;
    Ok(Context { gate: gate.clone(), visitor, session, settings })
}

async fn log_in(gate: &Gate, wire: &mut Wire, channel: &Channel, user: &str) -> Result<Visitor> {
    if gate.engine().settings().tls.is_on && !channel.is_encrypted {
        return Err(Error::new(code::INVALID_AUTHORIZATION, "this server needs TLS").hint("use sslmode=verify-full"));
    }
    if let Some(visitor) = gate.log_in_by_certificate(channel.certificate.as_deref())? {
        return Ok(visitor);
    }
    channel.check_may_carry_password()?;
    // The password file has bcrypt's hashes, which SCRAM cannot use, and a token must arrive whole.
    wire.send(Authentication::CleartextPassword);
    let password = match wire.receive().await? {
        Incoming::PasswordMessageFamily(message) => message.into_password().map_err(Error::violation)?.password,
        _ => return Err(Error::violation("expected a password")),
    };
    Ok(gate.log_in(user, &password).await?)
}

impl Channel {
    /// Before it is asked for, so that it is never sent.
    fn check_may_carry_password(&self) -> Result<()> {
        if self.is_encrypted || self.is_loopback {
            return Ok(());
        }
        Err(Error::new(code::INVALID_AUTHORIZATION, "a password or a token is accepted only over TLS, or on loopback")
            .hint("give the server an https listener, whose certificate this port then uses too"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_password_is_asked_for_in_the_clear_beyond_loopback() {
        let is_asked = |is_encrypted, is_loopback| {
            Channel { is_encrypted, is_loopback, certificate: None }.check_may_carry_password().is_ok()
        };
        assert_eq!([is_asked(false, false), is_asked(false, true), is_asked(true, false)], [false, true, true]);
    }
}
