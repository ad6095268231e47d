//! TLS for the listener, and for calls to other servers of the service.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use freshet_settings::Settings;
use freshet_tls::{KeyStore, Reloading, TrustStore};
use openssl::error::ErrorStack;
use openssl::nid::Nid;
use openssl::ssl::{
    self, AlpnError, Ssl, SslAcceptor, SslAcceptorBuilder, SslMethod, SslOptions, SslRef, SslVerifyMode,
    select_next_proto,
};
use openssl::x509::store::X509StoreBuilder;
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

/// In ALPN's encoding, the preferred one first.
const PROTOCOLS: &[u8] = b"\x02h2\x08http/1.1";
const PEER_CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

/// What is made from the key store and the trust store.
#[derive(Clone)]
pub(crate) struct Tls {
    /// `None` for an `http` listener.
    pub acceptor: Option<SslAcceptor>,
    pub peer_client: reqwest::Client,
}

pub(crate) fn load(settings: &Settings) -> Result<Arc<Reloading<Tls>>, String> {
    let (tls, settings) = (&settings.tls, settings.clone());
    let files = tls.keystore.iter().chain(&tls.truststore).filter(|_| tls.is_on).cloned().collect();
    let make = move || Ok(Tls { acceptor: acceptor(&settings)?, peer_client: peer_client(&settings)? });
    Reloading::new(files, make).map(Arc::new)
}

/// Connections that are open go on with the certificates that they began with.
pub(crate) async fn keep_current(tls: &Arc<Reloading<Tls>>) {
    while tls.current().acceptor.is_some() {
        tokio::time::sleep(RELOAD_INTERVAL).await;
        let tls = tls.clone();
        // A panic has been reported already.
        drop(tokio::task::spawn_blocking(move || tls.refresh()).await);
    }
}

fn acceptor(settings: &Settings) -> Result<Option<SslAcceptor>, String> {
    let Some(keys) = key_store(settings)? else { return Ok(None) };
    let failed = |error: ErrorStack| format!("cannot set up TLS: {error}");
    let mut builder = presenting(keys).map_err(failed)?;
    if let Some(trusted) = trust_store(settings)?.filter(|_| settings.tls.asks_for_certificates()) {
        let mut mode = SslVerifyMode::PEER;
        mode.set(SslVerifyMode::FAIL_IF_NO_PEER_CERT, settings.tls.requires_certificates());
        verify_clients(&mut builder, trusted, mode).map_err(failed)?;
    }
    restrict_protocols(&mut builder, &settings.tls.protocols)?;
    restrict_ciphers(&mut builder, &settings.tls.cipher_suites)?;
    Ok(Some(builder.build()))
}

/// A client for other servers of the service, with this server's trust store and certificate. It follows no redirect
/// and uses no proxy, since its requests carry a caller's credentials.
fn peer_client(settings: &Settings) -> Result<reqwest::Client, String> {
    let mut client = reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(PEER_CONNECT_TIMEOUT);
    if let Some(trusted) = trust_store(settings)? {
        client = trusted.apply_to(client)?;
    }
    if let Some(keys) = key_store(settings)? {
        client = keys.apply_to(client)?;
    }
    client.build().map_err(|error| format!("cannot set up a client for other servers: {error}"))
}

/// Shakes hands. Also gives the common name of the client's verified certificate, which is empty if that has none.
pub(crate) async fn accept(tls: &SslAcceptor, socket: TcpStream) -> Option<(SslStream<TcpStream>, Option<String>)> {
    let mut stream = Ssl::new(tls.context()).and_then(|session| SslStream::new(session, socket)).ok()?;
    Pin::new(&mut stream)
        .accept()
        .await
        .inspect_err(|error| tracing::debug!("a TLS handshake failed: {error}"))
        .ok()?;
    let name = client_name(stream.ssl());
    Some((stream, name))
}

fn client_name(session: &SslRef) -> Option<String> {
    let certificate = session.peer_certificate()?;
    let name = certificate.subject_name().entries_by_nid(Nid::COMMONNAME).next();
    Some(name.and_then(|name| name.data().to_string().ok()).unwrap_or_default())
}

fn key_store(settings: &Settings) -> Result<Option<KeyStore>, String> {
    let tls = &settings.tls;
    let Some(file) = tls.keystore.as_ref().filter(|_| tls.is_on) else { return Ok(None) };
    let password = if tls.keystore_password.is_empty() { &tls.key_password } else { &tls.keystore_password };
    KeyStore::read(file, None, password).map(Some).map_err(|cause| format!("ssl.keystore.location: {cause}"))
}

fn trust_store(settings: &Settings) -> Result<Option<TrustStore>, String> {
    let tls = &settings.tls;
    let Some(file) = tls.truststore.as_ref().filter(|_| tls.is_on) else { return Ok(None) };
    let trusted = TrustStore::read(file, &tls.truststore_password);
    trusted.map(Some).map_err(|cause| format!("ssl.truststore.location: {cause}"))
}

fn presenting(keys: KeyStore) -> Result<SslAcceptorBuilder, ErrorStack> {
    let mut builder = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
    builder.set_certificate(&keys.certificate)?;
    builder.set_private_key(&keys.key)?;
    keys.chain.into_iter().try_for_each(|certificate| builder.add_extra_chain_cert(certificate))?;
    builder.set_alpn_select_callback(|_, offered| select_next_proto(PROTOCOLS, offered).ok_or(AlpnError::NOACK));
    Ok(builder)
}

fn verify_clients(
    builder: &mut SslAcceptorBuilder,
    trusted: TrustStore,
    mode: SslVerifyMode,
) -> Result<(), ErrorStack> {
    let mut store = X509StoreBuilder::new()?;
    for certificate in trusted.0 {
        builder.add_client_ca(&certificate)?;
        store.add_cert(certificate)?;
    }
    builder.set_verify_cert_store(store.build())?;
    builder.set_verify(mode);
    // Without one, OpenSSL fails each client that resumes a session.
    builder.set_session_id_context(b"freshet")
}

fn restrict_protocols(builder: &mut SslAcceptorBuilder, enabled: &[String]) -> Result<(), String> {
    let versions = [("TLSv1.2", SslOptions::NO_TLSV1_2), ("TLSv1.3", SslOptions::NO_TLSV1_3)];
    let unwanted: Vec<_> = versions.iter().filter(|(name, _)| !enabled.iter().any(|wanted| wanted == name)).collect();
    match unwanted[..] {
        [(_, option)] => _ = builder.set_options(*option),
        [_, _] if !enabled.is_empty() => return Err("ssl.enabled.protocols must have TLSv1.2 or TLSv1.3".to_owned()),
        _ => {}
    }
    Ok(())
}

/// A protocol for which no suite is named is turned off.
fn restrict_ciphers(builder: &mut SslAcceptorBuilder, suites: &[String]) -> Result<(), String> {
    if suites.is_empty() {
        return Ok(());
    }
    let (mut tls12, mut tls13) = (Vec::new(), Vec::new());
    for suite in suites {
        let known = (!suite.contains('\0')).then(|| ssl::cipher_name(suite)).filter(|&name| name != "(NONE)");
        let name = known.ok_or_else(|| format!("ssl.cipher.suites: OpenSSL does not know {suite}"))?;
        if suite.contains("_WITH_") { tls12.push(name) } else { tls13.push(name) }
    }
    let failed = |error: ErrorStack| format!("ssl.cipher.suites: {error}");
    match tls12.is_empty() {
        true => _ = builder.set_options(SslOptions::NO_TLSV1_2),
        false => builder.set_cipher_list(&tls12.join(":")).map_err(failed)?,
    }
    match tls13.is_empty() {
        true => _ = builder.set_options(SslOptions::NO_TLSV1_3),
        false => builder.set_ciphersuites(&tls13.join(":")).map_err(failed)?,
    }
    Ok(())
}
