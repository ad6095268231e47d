//! A certificate authority of a test's own, and the files of what it signs.

use openssl::asn1::Asn1Time;
use openssl::bn::BigNum;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::stack::Stack;
use openssl::symm::Cipher;
use openssl::x509::extension::{BasicConstraints, SubjectAlternativeName};
use openssl::x509::{X509, X509Builder, X509NameBuilder};
use tempfile::TempDir;

use super::password_line;

pub const STORE_PASSWORD: &str = "st0re-s3cret";

/// Its folder has its certificate as `ca.pem` and `ca.p12`.
pub struct Authority {
    key: PKey<Private>,
    certificate: X509,
    dir: TempDir,
}

pub fn curve_key(curve: Nid) -> PKey<Private> {
    PKey::from_ec_key(EcKey::generate(&EcGroup::from_curve_name(curve).unwrap()).unwrap()).unwrap()
}

fn draft(name: &str) -> (PKey<Private>, X509Builder) {
    let (key, mut draft) = (curve_key(Nid::X9_62_PRIME256V1), X509::builder().unwrap());
    let mut subject = X509NameBuilder::new().unwrap();
    subject.append_entry_by_nid(Nid::COMMONNAME, name).unwrap();
    let subject = subject.build();
    draft.set_version(2).unwrap();
    draft.set_serial_number(&BigNum::from_slice(name.as_bytes()).unwrap().to_asn1_integer().unwrap()).unwrap();
    draft.set_subject_name(&subject).unwrap();
    draft.set_issuer_name(&subject).unwrap();
    draft.set_pubkey(&key).unwrap();
    draft.set_not_before(&Asn1Time::from_unix(0).unwrap()).unwrap();
    draft.set_not_after(&Asn1Time::days_from_now(1).unwrap()).unwrap();
    (key, draft)
}

impl Authority {
    pub fn new() -> Authority {
        let (key, mut draft) = draft("authority");
        draft.append_extension(BasicConstraints::new().critical().ca().build().unwrap()).unwrap();
        draft.sign(&key, MessageDigest::sha256()).unwrap();
        let authority = Authority { key, certificate: draft.build(), dir: tempfile::tempdir().unwrap() };
        authority.write("ca.pem", &authority.certificate.to_pem().unwrap());
        let mut trusted = Stack::new().unwrap();
        trusted.push(authority.certificate.clone()).unwrap();
        authority.write("ca.p12", &Pkcs12::builder().ca(trusted).build2(STORE_PASSWORD).unwrap().to_der().unwrap());
        authority
    }

    /// Signs a certificate for 127.0.0.1. Writes it as `NAME.crt` with `NAME.key`, and with its key as `NAME.pem`,
    /// `NAME.encrypted.pem` and `NAME.p12`.
    pub fn issue(&self, name: &str) -> &Authority {
        let (key, mut draft) = draft(name);
        draft.set_issuer_name(self.certificate.subject_name()).unwrap();
        let address = SubjectAlternativeName::new().ip("127.0.0.1").build(&draft.x509v3_context(None, None));
        draft.append_extension(address.unwrap()).unwrap();
        draft.sign(&self.key, MessageDigest::sha256()).unwrap();
        let certificate = draft.build();
        let (public, private) = (certificate.to_pem().unwrap(), key.private_key_to_pem_pkcs8().unwrap());
        let encrypted = key.private_key_to_pem_pkcs8_passphrase(Cipher::aes_128_cbc(), STORE_PASSWORD.as_bytes());
        let store = Pkcs12::builder().pkey(&key).cert(&certificate).build2(STORE_PASSWORD).unwrap();
        self.write(&format!("{name}.crt"), &public);
        self.write(&format!("{name}.key"), &private);
        self.write(&format!("{name}.pem"), &[&private[..], &public].concat());
        self.write(&format!("{name}.encrypted.pem"), &[public, encrypted.unwrap()].concat());
        self.write(&format!("{name}.p12"), &store.to_der().unwrap());
        self
    }

    /// The settings of a server that wants a certificate, such as `client.pem`, and the password of the admin `ann`.
    pub fn guard_server(&self, password: &str) -> [String; 4] {
        self.issue("server").issue("client").write("passwords", password_line("ann", "admin", password).as_bytes());
        [
            format!("ssl.keystore.location={}", self.path("server.pem")),
            format!("ssl.truststore.location={}", self.path("ca.pem")),
            format!("freshet.auth.password.file={}", self.path("passwords")),
            "ssl.client.authentication=REQUIRED".to_owned(),
        ]
    }

    pub fn path(&self, file: &str) -> String {
        self.dir.path().join(file).to_str().unwrap().to_owned()
    }

    pub fn write(&self, file: &str, content: &[u8]) {
        std::fs::write(self.path(file), content).unwrap();
    }
}
