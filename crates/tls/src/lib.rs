//! Key stores and trust stores, as PEM or PKCS #12, for the server's listener and for HTTP clients. A file's kind is told
//! from its content. An error names the file, and never a password.
//!
//! ```no_run
//! let trusted = freshet_tls::TrustStore::read("ca.pem".as_ref(), "")?;
//! let client = trusted.apply_to(reqwest::Client::builder())?;
//! # Ok::<(), String>(())
//! ```

mod reloading;

use std::path::Path;

use openssl::pkcs12::{ParsedPkcs12_2, Pkcs12};
use openssl::pkey::{PKey, Private};
use openssl::x509::X509;
use reqwest::{Certificate, ClientBuilder, Identity};

pub use self::reloading::Reloading;

/// A private key and its certificate.
pub struct KeyStore {
    pub key: PKey<Private>,
    pub certificate: X509,
    /// The certificates between this one and a root.
    pub chain: Vec<X509>,
}

/// The certificates of the authorities to trust.
pub struct TrustStore(pub Vec<X509>);

enum Content {
    Pem(Vec<u8>),
    Pkcs12(ParsedPkcs12_2),
}

impl KeyStore {
    /// `key_file` holds the key of a PEM certificate that has none beside it. `password` opens a PKCS #12 file or an
    /// encrypted PEM key.
    pub fn read(file: &Path, key_file: Option<&Path>, password: &str) -> Result<KeyStore, String> {
        let (key, certificates) = match read(file, password)? {
            Content::Pem(pem) => {
                let key = match key_file {
                    Some(key_file) => pem_key(key_file, &bytes_of(key_file)?, password)?,
                    None => pem_key(file, &pem, password)?,
                };
                (key, pem_certificates(file, &pem)?)
            }
            Content::Pkcs12(store) => (
                store.pkey.ok_or_else(|| format!("{} holds no private key", file.display()))?,
                store.cert.into_iter().chain(store.ca.into_iter().flatten()).collect(),
            ),
        };
        let (own, chain): (Vec<_>, _) =
            certificates.into_iter().partition(|found| found.public_key().is_ok_and(|public| public.public_eq(&key)));
        let certificate = own.into_iter().next();
        let certificate = certificate.ok_or_else(|| format!("{} holds no certificate for the key", file.display()))?;
        Ok(KeyStore { key, certificate, chain })
    }

    /// Makes a client present this certificate.
    pub fn apply_to(&self, client: ClientBuilder) -> Result<ClientBuilder, String> {
        let identity = || -> Result<Identity, Box<dyn std::error::Error>> {
            let certificates = std::iter::once(&self.certificate).chain(&self.chain).map(|found| found.to_pem());
            let certificates = certificates.collect::<Result<Vec<_>, _>>()?.concat();
            Ok(Identity::from_pkcs8_pem(&certificates, &self.key.private_key_to_pem_pkcs8()?)?)
        };
        Ok(client.identity(identity().map_err(|error| format!("cannot use the client's certificate: {error}"))?))
    }
}

impl TrustStore {
    pub fn read(file: &Path, password: &str) -> Result<TrustStore, String> {
        let certificates = match read(file, password)? {
            Content::Pem(pem) => pem_certificates(file, &pem)?,
            Content::Pkcs12(store) => store.cert.into_iter().chain(store.ca.into_iter().flatten()).collect(),
        };
        match certificates.is_empty() {
            true => Err(format!("{} holds no certificate", file.display())),
            false => Ok(TrustStore(certificates)),
        }
    }

    /// Makes a client trust these authorities in place of the system's.
    pub fn apply_to(&self, client: ClientBuilder) -> Result<ClientBuilder, String> {
        let convert = |certificate: &X509| Certificate::from_der(&certificate.to_der().ok()?).ok();
        let certificates = self.0.iter().map(convert).collect::<Option<Vec<_>>>();
        Ok(client.tls_certs_only(certificates.ok_or("cannot use a certificate of the trust store")?))
    }
}

fn bytes_of(file: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(file).map_err(|error| format!("cannot read {}: {error}", file.display()))
}

fn holds(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|window| window == text.as_bytes())
}

fn read(file: &Path, password: &str) -> Result<Content, String> {
    let (bytes, name) = (bytes_of(file)?, file.display());
    if password.contains('\0') {
        return Err(format!("the password of {name} holds a NUL character"));
    }
    match bytes.as_slice() {
        [0xFE, 0xED, 0xFE, 0xED, ..] | [0xCE, 0xCE, 0xCE, 0xCE, ..] => Err(format!(
            "{name} is a Java key store (JKS), and Freshet reads PEM and PKCS #12. Convert it: \
             keytool -importkeystore -srckeystore {name} -destkeystore store.p12 -deststoretype PKCS12"
        )),
        _ if holds(&bytes, "-----BEGIN") => Ok(Content::Pem(bytes)),
        _ => {
            let store = Pkcs12::from_der(&bytes).map_err(|_| format!("{name} is neither PEM nor PKCS #12"))?;
            store.parse2(password).map(Content::Pkcs12).map_err(|error| {
                let reason = error.errors().first().and_then(|error| error.reason()).unwrap_or("unknown cause");
                format!("cannot open {name}: its password is wrong, or its cipher is obsolete ({reason})")
            })
        }
    }
}

fn pem_certificates(file: &Path, pem: &[u8]) -> Result<Vec<X509>, String> {
    X509::stack_from_pem(pem).map_err(|_| format!("{} holds a damaged certificate", file.display()))
}

fn pem_key(file: &Path, pem: &[u8], password: &str) -> Result<PKey<Private>, String> {
    if !holds(pem, "PRIVATE KEY-----") {
        return Err(format!("{} holds no private key", file.display()));
    }
    // Always with a password, even an empty one: otherwise OpenSSL asks the terminal for it.
    PKey::private_key_from_pem_passphrase(pem, password.as_bytes())
        .map_err(|_| format!("cannot open the key in {}: its password is wrong, or it is damaged", file.display()))
}
