//! Bearer tokens: JWTs that one issuer has signed for this server.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use freshet_session::{Caller, Role};
use freshet_settings::Settings;
use jsonwebtoken::errors::{Error, ErrorKind};
use jsonwebtoken::{Header, Validation, get_current_timestamp};
use parking_lot::RwLock;
use serde_json::Value;

use super::issuer::{Issuer, SigningKey};
use super::{Login, RoleMap, Term, signatures};
use crate::error::ApiError;

/// How far the issuer's clock may be from ours.
const LEEWAY_SECONDS: u64 = 30;
/// The name of every caller whose token has no `sub`.
pub(crate) const NO_SUBJECT: &str = "this token";
/// Tokens with made-up key ids cannot make us ask the issuer more often than this.
const LEAST_FETCH_PAUSE: Duration = Duration::from_secs(1);
const MAX_REMEMBERED: usize = 10_000;

pub(super) struct Tokens {
    issuer: Issuer,
    audience: String,
    roles_claim: String,
    roles_prefix: String,
    roles_map: Option<RoleMap>,
    refresh_interval: Duration,
    /// `None` until the issuer has answered once.
    keys: RwLock<Option<Arc<KeySet>>>,
    /// When the last fetch ended. It is locked during one.
    fetched: tokio::sync::Mutex<Option<Instant>>,
}

struct KeySet {
    keys: Vec<SigningKey>,
    /// By digest, the tokens that these keys have verified, each with its expiry.
    verified: RwLock<HashMap<[u8; 32], (Login, u64)>>,
}

impl Tokens {
    pub fn new(settings: &Settings) -> Result<Option<Tokens>, String> {
        let oidc = &settings.auth.oidc;
        let Some((issuer, audience)) = oidc.issuer.as_ref().zip(oidc.audience.clone()) else { return Ok(None) };
        signatures::install();
        Ok(Some(Tokens {
            issuer: Issuer::new(issuer, oidc.truststore.as_deref())?,
            audience,
            roles_claim: oidc.roles_claim.clone(),
            roles_prefix: oidc.roles_prefix.clone(),
            roles_map: RoleMap::parse("freshet.auth.oidc.roles.map", &oidc.roles_map)?,
            refresh_interval: oidc.refresh_interval,
            keys: RwLock::default(),
            fetched: tokio::sync::Mutex::default(),
        }))
    }

    pub async fn keep_current(&self) {
        loop {
            self.fetch_keys().await;
            tokio::time::sleep(self.refresh_interval).await;
        }
    }

    /// Ends once a fetch has ended that did so after this call. While the issuer is away, the keys stay as they were.
    async fn fetch_keys(&self) {
        let asked = Instant::now();
        let mut fetched = self.fetched.lock().await;
        match *fetched {
            Some(last) if last > asked => return,
            Some(last) => tokio::time::sleep_until((last + LEAST_FETCH_PAUSE).into()).await,
            None => {}
        }
        // Also before, in case the caller hangs up and this is dropped.
        *fetched = Some(Instant::now());
        match self.issuer.keys().await {
            Ok(keys) => *self.keys.write() = Some(Arc::new(KeySet { keys, verified: RwLock::default() })),
            Err(cause) => tracing::warn!("cannot fetch the keys of the token issuer: {cause}"),
        }
        *fetched = Some(Instant::now());
    }

    pub async fn check(&self, token: &str) -> Result<Login, ApiError> {
        let (digest, mut set) = (openssl::sha::sha256(token.as_bytes()), self.keys.read().clone());
        if let Some((login, expiry)) = set.as_ref().and_then(|set| set.verified.read().get(&digest).cloned())
            && get_current_timestamp() < expiry
        {
            return Ok(login);
        }
        let header = jsonwebtoken::decode_header(token).map_err(|_| refusal("it is not a signed JWT"))?;
        if set.as_ref().is_none_or(|set| set.keys_for(&header).next().is_none()) {
            self.fetch_keys().await;
            set = self.keys.read().clone();
        }
        let unavailable = "the token issuer's keys cannot be fetched: the server's log says why";
        let set = set.ok_or_else(|| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, unavailable))?;
        let claims = self.verify(token, &header, &set)?;
        self.check_audience(&claims)?;
        let login = self.login(&claims);
        let mut verified = set.verified.write();
        if verified.len() >= MAX_REMEMBERED {
            verified.clear();
        }
        verified.insert(digest, (login.clone(), expiry(&claims)));
        Ok(login)
    }

    /// Returns the claims.
    fn verify(&self, token: &str, header: &Header, set: &KeySet) -> Result<Value, ApiError> {
        let mut rules = Validation::new(header.alg);
        rules.set_required_spec_claims(&["exp", "iss"]);
        rules.set_issuer(&[&self.issuer.name]);
        (rules.leeway, rules.validate_nbf, rules.validate_aud) = (LEEWAY_SECONDS, true, false);
        let is_other_key = |error: &Error| {
            matches!(
                error.kind(),
                ErrorKind::InvalidSignature | ErrorKind::InvalidAlgorithm | ErrorKind::InvalidKeyFormat
            )
        };
        let mut attempts = set.keys_for(header).map(|signer| jsonwebtoken::decode::<Value>(token, &signer.key, &rules));
        let signed = attempts.find(|attempt| !attempt.as_ref().is_err_and(is_other_key));
        let decoded = signed.ok_or_else(|| refusal("no key of the issuer has signed it"))?;
        decoded.map(|token| token.claims).map_err(|error| match error.kind() {
            ErrorKind::ExpiredSignature => refusal("it has expired"),
            ErrorKind::ImmatureSignature => refusal("it is not valid yet"),
            ErrorKind::InvalidIssuer => refusal("it is from another issuer"),
            ErrorKind::MissingRequiredClaim(name) => refusal(&format!("it has no {name} claim")),
            _ => refusal("it is malformed"),
        })
    }

    /// Cognito's access tokens have no `aud`, and name their application in `client_id`.
    fn check_audience(&self, claims: &Value) -> Result<(), ApiError> {
        let is_for_us = match (&claims["aud"], &claims["client_id"]) {
            (Value::Null, Value::Null) => return Err(refusal("it has no aud claim")),
            (Value::Array(all), _) => all.iter().any(|one| *one == self.audience),
            (Value::Null, one) | (one, _) => *one == self.audience,
        };
        if is_for_us { Ok(()) } else { Err(refusal("it is for another audience")) }
    }

    fn login(&self, claims: &Value) -> Login {
        // A claim's own name may be a URL, with dots.
        let by_path = || self.roles_claim.split('.').fold(claims, |outer, name| &outer[name]);
        let names: Vec<&str> = match claims.get(&self.roles_claim).unwrap_or_else(by_path) {
            Value::String(names) => names.split(' ').collect(),
            Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
            _ => Vec::new(),
        };
        let role = match &self.roles_map {
            Some(map) => map.highest_of(&names),
            None => names.iter().filter_map(|name| name.strip_prefix(&self.roles_prefix)?.parse::<Role>().ok()).max(),
        };
        let term = Term::Token(expiry(claims).saturating_add(LEEWAY_SECONDS));
        Login { caller: Caller::new(claims["sub"].as_str().unwrap_or(NO_SUBJECT).into(), role), term }
    }
}

impl KeySet {
    fn keys_for(&self, header: &Header) -> impl Iterator<Item = &SigningKey> {
        self.keys.iter().filter(|key| header.kid.is_none() || key.id == header.kid)
    }
}

/// In seconds, which a token may give with a fraction.
fn expiry(claims: &Value) -> u64 {
    claims["exp"].as_f64().unwrap_or(0.0) as u64
}

fn refusal(reason: &str) -> ApiError {
    ApiError::unauthorized(format!("the token is refused: {reason}"))
}
