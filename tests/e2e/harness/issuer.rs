//! An OpenID Connect issuer on loopback: its discovery document, its keys, and tokens signed with them.

use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use openssl::bn::BigNumContext;
use openssl::ec::PointConversionForm;
use openssl::ecdsa::EcdsaSig;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::rsa::{Padding, Rsa};
use openssl::sign::{RsaPssSaltlen, Signer};
use serde_json::{Value, json};

use super::certificates::curve_key;
use super::http;

pub const AUDIENCE: &str = "freshet-test";
pub const CLIENT_ID: &str = "streams";
pub const CLIENT_SECRET: &str = "cl1ent-secret";

pub struct Issuer {
    pub url: String,
    /// `None` makes it answer 503.
    published: Arc<Mutex<Option<Value>>>,
}

pub struct Grants {
    pub endpoint: String,
    /// Each token, and the second in which it expires.
    pub issued: Arc<Mutex<Vec<(String, u64)>>>,
}

pub struct SigningKey {
    id: &'static str,
    algorithm: &'static str,
    key: PKey<Private>,
}

pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

pub fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

impl Issuer {
    /// It fails every request until it has published keys.
    pub fn start() -> Issuer {
        let published = Arc::<Mutex<Option<Value>>>::default();
        let shown = published.clone();
        let url = http::serve(move |request| {
            let url = format!("http://{}", request.header("host"));
            match (request.path.as_str(), shown.lock().unwrap().clone()) {
                (_, None) => (503, String::new()),
                ("/.well-known/openid-configuration", _) => {
                    (200, json!({"issuer": url, "jwks_uri": format!("{url}/keys")}).to_string())
                }
                ("/keys", Some(keys)) => (200, keys.to_string()),
                _ => (404, String::new()),
            }
        });
        Issuer { url, published }
    }

    /// A token endpoint for one client, whose tokens last for `seconds`.
    pub fn grant(&self, key: SigningKey, seconds: u64) -> Grants {
        self.publish(&[&key]);
        let (claims, issued) = (self.claims(CLIENT_ID), Arc::<Mutex<Vec<(String, u64)>>>::default());
        let (login, noted) = (BASE64_STANDARD.encode(format!("{CLIENT_ID}:{CLIENT_SECRET}")), issued.clone());
        let endpoint = http::serve(move |request| {
            if request.header("authorization") != format!("Basic {login}") {
                return (401, json!({"error": "invalid_client"}).to_string());
            } else if request.body != "grant_type=client_credentials&scope=read+write" {
                return (400, json!({"error": "invalid_scope"}).to_string());
            }
            // Rounded up, so that it lasts at least as long as the reply says.
            let (mut claims, expiry) = (claims.clone(), now() + seconds + 1);
            claims["exp"] = expiry.into();
            let token = key.sign(&claims);
            noted.lock().unwrap().push((token.clone(), expiry));
            (200, json!({"access_token": token, "token_type": "Bearer", "expires_in": seconds}).to_string())
        });
        Grants { endpoint, issued }
    }

    pub fn publish(&self, keys: &[&SigningKey]) {
        let keys = keys.iter().map(|key| key.public()).chain([json!({"kty": "one that is not invented yet"})]);
        *self.published.lock().unwrap() = Some(json!({"keys": keys.collect::<Value>()}));
    }

    pub fn settings(&self) -> [String; 2] {
        [format!("freshet.auth.oidc.issuer={}", self.url), format!("freshet.auth.oidc.audience={AUDIENCE}")]
    }

    /// Those of a good token.
    pub fn claims(&self, role: &str) -> Value {
        json!({"iss": self.url, "aud": AUDIENCE, "sub": role, "exp": now() + 3600, "roles": ["other", role]})
    }
}

impl SigningKey {
    pub fn new(id: &'static str, algorithm: &'static str) -> SigningKey {
        let key = match algorithm {
            "ES256" => curve_key(Nid::X9_62_PRIME256V1),
            "ES384" => curve_key(Nid::SECP384R1),
            "EdDSA" => PKey::generate_ed25519().unwrap(),
            _ => PKey::from_rsa(Rsa::generate(2048).unwrap()).unwrap(),
        };
        SigningKey { id, algorithm, key }
    }

    fn public(&self) -> Value {
        let mut public = if let Ok(rsa) = self.key.rsa() {
            json!({"kty": "RSA", "n": encode(rsa.n().to_vec()), "e": encode(rsa.e().to_vec())})
        } else if let Ok(curve) = self.key.ec_key() {
            let mut scratch = BigNumContext::new().unwrap();
            let point = curve.public_key().to_bytes(curve.group(), PointConversionForm::UNCOMPRESSED, &mut scratch);
            let point = point.unwrap();
            let (x, y) = point[1..].split_at(point.len() / 2);
            json!({"kty": "EC", "crv": format!("P-{}", self.key.bits()), "x": encode(x), "y": encode(y)})
        } else {
            json!({"kty": "OKP", "crv": "Ed25519", "x": encode(self.key.raw_public_key().unwrap())})
        };
        (public["kid"], public["use"]) = (self.id.into(), "sig".into());
        public
    }

    pub fn public_pem(&self) -> Vec<u8> {
        self.key.public_key_to_pem().unwrap()
    }

    pub fn sign(&self, claims: &Value) -> String {
        let header = json!({"alg": self.algorithm, "kid": self.id, "typ": "JWT"});
        let message = format!("{}.{}", encode(header.to_string()), encode(claims.to_string()));
        let mut signer = match MessageDigest::from_name(&format!("SHA{}", &self.algorithm[2..])) {
            Some(digest) => Signer::new(digest, &self.key).unwrap(),
            None => Signer::new_without_digest(&self.key).unwrap(),
        };
        if self.algorithm.starts_with("PS") {
            signer.set_rsa_padding(Padding::PKCS1_PSS).unwrap();
            signer.set_rsa_pss_saltlen(RsaPssSaltlen::DIGEST_LENGTH).unwrap();
        }
        let mut signature = signer.sign_oneshot_to_vec(message.as_bytes()).unwrap();
        if self.algorithm.starts_with("ES") {
            let pair = EcdsaSig::from_der(&signature).unwrap();
            signature =
                [pair.r(), pair.s()].map(|half| half.to_vec_padded(self.key.bits() as i32 / 8).unwrap()).concat();
        }
        format!("{message}.{}", encode(signature))
    }
}
