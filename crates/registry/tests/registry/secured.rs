//! The client's TLS and authentication, against a proxy that asks for them in front of the registry.

use std::error::Error;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;

use freshet_formats::FormatError;
use freshet_formats::registry::*;
use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{SslAcceptor, SslMethod, SslVerifyMode};
use openssl::x509::extension::SubjectAlternativeName;
use openssl::x509::{X509, X509Name};
use tempfile::TempDir;

type Outcome<T> = Result<T, Box<dyn Error>>;

struct Identity {
    key: PKey<Private>,
    certificate: X509,
}

/// Self-signed, for 127.0.0.1.
fn identity(name: &str) -> Outcome<Identity> {
    let key = PKey::from_ec_key(EcKey::generate(&*EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?)?)?;
    let mut subject = X509Name::builder()?;
    subject.append_entry_by_text("CN", name)?;
    let (subject, mut draft) = (subject.build(), X509::builder()?);
    draft.set_version(2)?;
    draft.set_subject_name(&subject)?;
    draft.set_issuer_name(&subject)?;
    draft.set_pubkey(&key)?;
    draft.set_not_before(&*Asn1Time::from_unix(0)?)?;
    draft.set_not_after(&*Asn1Time::days_from_now(1)?)?;
    draft.append_extension(SubjectAlternativeName::new().ip("127.0.0.1").build(&draft.x509v3_context(None, None))?)?;
    draft.sign(&key, MessageDigest::sha256())?;
    Ok(Identity { key, certificate: draft.build() })
}

struct Proxy {
    /// They trust the proxy, and hold no credentials.
    settings: ClientSettings,
    folder: TempDir,
}

impl Proxy {
    fn start(authorization: Option<&'static str>, client: Option<&Identity>) -> Outcome<Proxy> {
        let ((registry, folder), own) = (crate::start(), identity("proxy")?);
        let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls())?;
        tls.set_certificate(&own.certificate)?;
        tls.set_private_key(&own.key)?;
        if let Some(client) = client {
            tls.cert_store_mut().add_cert(client.certificate.clone())?;
            tls.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
        }
        let (tls, listener) = (tls.build(), TcpListener::bind("127.0.0.1:0")?);
        let settings = ClientSettings { urls: format!("https://{}", listener.local_addr()?), ..Default::default() };
        std::thread::spawn(move || {
            for mut stream in listener.incoming().filter_map(|stream| tls.accept(stream.ok()?).ok()) {
                relay(&mut stream, authorization, registry).unwrap();
            }
        });
        let mut proxy = Proxy { settings, folder };
        proxy.settings.truststore = proxy.file("trusted.pem", &own.certificate.to_pem()?);
        Ok(proxy)
    }

    fn file(&self, name: &str, bytes: &[u8]) -> Option<PathBuf> {
        let path = self.folder.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        Some(path)
    }

    fn register(&self, change: impl FnOnce(&mut ClientSettings)) -> Result<SchemaId, FormatError> {
        let mut settings = self.settings.clone();
        change(&mut settings);
        RegistryClient::new(&settings)?.register("s", &Schema::new(Language::Json, "{}"), None)
    }
}

fn relay(stream: &mut (impl Read + Write), authorization: Option<&str>, registry: SocketAddr) -> Outcome<()> {
    let mut request = BufReader::new(&mut *stream);
    let head: Vec<String> = (&mut request).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
    let mut body = vec![0; header("content-length: ").unwrap_or("0").parse()?];
    request.read_exact(&mut body)?;
    if header("authorization: ") != authorization {
        return Ok(stream.write_all(b"HTTP/1.1 401 X\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")?);
    }
    let mut registry = TcpStream::connect(registry)?;
    registry.write_all(&[head.join("\r\n").as_bytes(), b"\r\nconnection: close\r\n\r\n", &body].concat())?;
    Ok(io::copy(&mut registry, stream).map(drop)?)
}

/// Being shut out must never look like a bad record or a bad statement, and no message may hold a secret.
#[track_caller]
fn assert_unavailable(outcome: Result<SchemaId, FormatError>, words: &str) {
    let Err(FormatError::Unavailable(message)) = outcome else { panic!("{outcome:?}") };
    assert!(message.contains(words) && !message.contains("secret"), "{message}");
}

#[test]
fn only_a_trusted_server_under_its_own_name_is_used() -> Outcome<()> {
    let proxy = Proxy::start(None, None)?;
    assert_eq!(proxy.register(|_| {}), Ok(SchemaId(1)));
    assert_unavailable(proxy.register(|settings| settings.truststore = None), "certificate");
    let other = proxy.file("other.pem", &identity("other")?.certificate.to_pem()?);
    assert_unavailable(proxy.register(|settings| settings.truststore = other), "certificate");
    let renamed = proxy.settings.urls.replace("127.0.0.1", "localhost");
    assert_unavailable(proxy.register(|settings| settings.urls = renamed), "certificate");

    let jks = proxy.register(|settings| settings.truststore = proxy.file("trusted.jks", b"\xFE\xED\xFE\xED"));
    assert!(matches!(&jks, Err(FormatError::Invalid(why)) if why.contains("JKS")), "{jks:?}");
    Ok(())
}

#[test]
fn basic_credentials_come_from_the_settings_or_the_url() -> Outcome<()> {
    let proxy = Proxy::start(Some("Basic YW5hOnNlY3JldDpA"), None)?;
    let with = |info: &str| proxy.register(|settings| settings.credentials = Some(Credentials::Basic(info.into())));
    let in_url =
        |info: &str| proxy.register(|settings| settings.urls = settings.urls.replace("//", &format!("//{info}@")));
    assert_eq!([with("ana:secret:@"), in_url("ana:secret%3A%40")], [Ok(SchemaId(1)), Ok(SchemaId(1))]);
    for refused in [with("ana:secret"), in_url("ana:secret"), proxy.register(|_| {})] {
        assert_unavailable(refused, "refuses the credentials");
    }
    Ok(())
}

#[test]
fn a_bearer_token_is_sent_and_stays_in_its_header() -> Outcome<()> {
    let proxy = Proxy::start(Some("Bearer secret.1"), None)?;
    let with = |token: &str| proxy.register(|settings| settings.credentials = Some(Credentials::Bearer(token.into())));
    assert_eq!(with("secret.1"), Ok(SchemaId(1)));
    assert_unavailable(with("secret.2"), "refuses the credentials");
    assert_unavailable(with("secret.1\r\nx: y"), "header");
    Ok(())
}

#[test]
fn the_client_shows_its_certificate_from_pem_or_pkcs12() -> Outcome<()> {
    let own = identity("client")?;
    let proxy = Proxy::start(None, Some(&own))?;
    let with = |bytes: &[u8], password: &str| {
        proxy.register(|settings| {
            (settings.keystore, settings.keystore_password) = (proxy.file("keystore", bytes), password.into());
        })
    };
    let (certificate, key) = (own.certificate.to_pem()?, own.key.private_key_to_pem_pkcs8()?);
    assert_eq!(with(&[&certificate[..], &key].concat(), ""), Ok(SchemaId(1)));
    assert_eq!(with(&[&key[..], &certificate].concat(), ""), Ok(SchemaId(1)));
    let pkcs12 = Pkcs12::builder().pkey(&own.key).cert(&own.certificate).build2("secret")?.to_der()?;
    assert_eq!(with(&pkcs12, "secret"), Ok(SchemaId(1)));
    assert!(matches!(with(&pkcs12, "wrong"), Err(FormatError::Invalid(_))));
    assert_unavailable(proxy.register(|_| {}), "cannot be reached");
    Ok(())
}

#[test]
fn the_client_shows_a_new_certificate_once_its_file_has_changed() -> Outcome<()> {
    let (old, new) = (identity("old")?, identity("new")?);
    let proxy = Proxy::start(None, Some(&new))?;
    let write = |own: &Identity| -> Outcome<_> {
        Ok(proxy.file("keystore", &[own.certificate.to_pem()?, own.key.private_key_to_pem_pkcs8()?].concat()))
    };
    let client = RegistryClient::new(&ClientSettings { keystore: write(&old)?, ..proxy.settings.clone() })?;
    let register = || client.register("s", &Schema::new(Language::Json, "{}"), None);
    assert_unavailable(register(), "cannot be reached");
    write(&new)?;
    assert_eq!(register(), Ok(SchemaId(1)));
    Ok(())
}
