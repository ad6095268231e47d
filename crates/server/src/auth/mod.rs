//! Who is calling, and whether their role allows the route.

mod issuer;
mod lapse;
mod passwords;
mod role_map;
mod signatures;
mod tokens;

use std::sync::Arc;

use axum::extract::{FromRequestParts, Query, Request, State};
use axum::http::request::Parts;
use axum::http::{Extensions, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use freshet_session::{Caller, Role};
use freshet_settings::Settings;
use serde::Deserialize;

pub(crate) use self::lapse::Admission;
use self::lapse::Term;
use self::passwords::Passwords;
pub use self::passwords::password_line;
use self::role_map::RoleMap;
pub(crate) use self::tokens::NO_SUBJECT;
use self::tokens::Tokens;
use crate::app::App;
use crate::connections::Connection;
use crate::error::ApiError;

/// A caller, and how long their credentials hold.
#[derive(Clone)]
pub(crate) struct Login {
    pub caller: Caller,
    term: Term,
}

/// Every way to log in that the settings turn on.
pub(crate) struct Authenticator {
    passwords: Option<Passwords>,
    tokens: Option<Tokens>,
    certificate_roles: Option<RoleMap>,
    challenges: Vec<HeaderValue>,
}

impl Authenticator {
    /// `None` if requests need not say who sends them.
    pub fn load(settings: &Settings) -> Result<Option<Authenticator>, String> {
        let auth = &settings.auth;
        let passwords = auth.password_file.as_deref().map(Passwords::load).transpose()?;
        let tokens = Tokens::new(settings)?;
        let certificate_roles = RoleMap::parse("freshet.auth.certificate.roles", &auth.certificate_roles)?;
        let schemes = passwords.iter().map(|_| "Basic").chain(tokens.iter().map(|_| "Bearer"));
        let challenge = |scheme| format!("{scheme} realm=\"{}\"", auth.realm).parse().expect("a realm is plain text");
        let challenges: Vec<_> = schemes.map(challenge).collect();
        let is_needed = !challenges.is_empty() || certificate_roles.is_some();
        Ok(is_needed.then_some(Authenticator { passwords, tokens, certificate_roles, challenges }))
    }

    /// Follows changes of the password file and of the issuer's keys.
    pub async fn keep_current(&self) {
        let passwords = futures_util::future::OptionFuture::from(self.passwords.as_ref().map(Passwords::keep_current));
        let tokens = futures_util::future::OptionFuture::from(self.tokens.as_ref().map(Tokens::keep_current));
        tokio::join!(passwords, tokens);
    }

    /// A password or a token wins over the connection's certificate, which may be that of a forwarding server.
    async fn identify(&self, request: &Parts) -> Result<Login, ApiError> {
        let in_url;
        let credentials = match request.headers.get(header::AUTHORIZATION) {
            Some(value) => Some(value.to_str().ok().and_then(|text| text.split_once(' ')).unwrap_or_default()),
            None => {
                in_url = token_of_websocket(request);
                in_url.as_deref().map(|token| ("Bearer", token))
            }
        };
        match (credentials, &self.passwords, &self.tokens) {
            (Some((scheme, rest)), Some(passwords), _) if scheme.eq_ignore_ascii_case("Basic") => {
                passwords.check(rest.trim()).await
            }
            (Some((scheme, rest)), _, Some(tokens)) if scheme.eq_ignore_ascii_case("Bearer") => {
                tokens.check(rest.trim()).await
            }
            (None, ..) | (_, None, None) => {
                let name = request.extensions.get::<Arc<Connection>>().and_then(|one| one.client_name.as_deref());
                self.by_certificate(name).ok_or_else(|| self.demand())
            }
            _ => Err(self.demand()),
        }
    }

    /// For a protocol that has only a user and a password, where a token stands in for the password.
    pub async fn by_password(&self, user: &str, password: &str) -> Result<(Login, Credentials), ApiError> {
        let is_token = jsonwebtoken::decode_header(password).is_ok();
        let (login, header) = match (&self.passwords, &self.tokens) {
            (passwords, Some(tokens)) if is_token || passwords.is_none() => {
                (tokens.check(password).await?, format!("Bearer {password}"))
            }
            (Some(passwords), _) => {
                let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
                (passwords.check(&encoded).await?, format!("Basic {encoded}"))
            }
            (None, _) => return Err(self.demand()),
        };
        Ok((login, Credentials(header.parse().ok())))
    }

    pub fn takes_passwords(&self) -> bool {
        self.passwords.is_some() || self.tokens.is_some()
    }

    pub fn by_certificate(&self, name: Option<&str>) -> Option<Login> {
        let name = name?;
        let role = self.certificate_roles.as_ref()?.highest_of(&[name])?;
        Some(Login { caller: Caller::new(name.into(), Some(role)), term: Term::Lasting })
    }

    pub fn demand(&self) -> ApiError {
        let ways = [
            self.passwords.as_ref().map(|_| "a user and password"),
            self.tokens.as_ref().map(|_| "a bearer token"),
            self.certificate_roles.as_ref().map(|_| "a client certificate that has a role"),
        ];
        ApiError::unauthorized(format!("log in with {}", ways.into_iter().flatten().collect::<Vec<_>>().join(" or ")))
    }
}

/// A page cannot give a WebSocket a header.
fn token_of_websocket(request: &Parts) -> Option<String> {
    #[derive(Deserialize)]
    struct Options {
        access_token: String,
    }
    request.headers.get(header::SEC_WEBSOCKET_KEY)?;
    Query::<Options>::try_from_uri(&request.uri).ok().map(|options| options.0.access_token)
}

/// A request's password or token, as a header for another server.
#[derive(Clone)]
pub(crate) struct Credentials(pub Option<HeaderValue>);

impl FromRequestParts<App> for Credentials {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Credentials, Self::Rejection> {
        let in_url = || format!("Bearer {}", token_of_websocket(parts)?).parse().ok();
        let given = || parts.headers.get(header::AUTHORIZATION).cloned().or_else(in_url);
        Ok(Credentials(app.authenticator.as_ref().and_then(|_| given())))
    }
}

/// Lets through those who have the role `needed`.
pub(crate) async fn guard(State((app, needed)): State<(App, Role)>, request: Request, next: Next) -> Response {
    let Some(authenticator) = &app.authenticator else { return next.run(request).await };
    let (mut parts, body) = request.into_parts();
    let admitted = authenticator.identify(&parts).await.and_then(|login| {
        login.caller.must_be(needed, "this route")?;
        Ok(login)
    });
    match admitted {
        Ok(login) => {
            parts.extensions.insert(login);
            next.run(Request::from_parts(parts, body)).await
        }
        Err(error) => {
            let mut response = error.into_response();
            tracing::debug!(path = parts.uri.path(), status = response.status().as_u16(), "refused a request");
            if response.status() == StatusCode::UNAUTHORIZED {
                // A browser answers `Basic` with a dialog, which a page with a login form of its own does not want.
                let name = match parts.headers.contains_key("x-requested-with") {
                    true => HeaderName::from_static("freshet-authenticate"),
                    false => header::WWW_AUTHENTICATE,
                };
                authenticator
                    .challenges
                    .iter()
                    .for_each(|value| _ = response.headers_mut().append(&name, value.clone()));
            }
            response
        }
    }
}

impl FromRequestParts<App> for Login {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Login, ApiError> {
        Login::of(&parts.extensions, app)
    }
}

impl Login {
    /// The one that [`guard`] has let through.
    pub fn of(extensions: &Extensions, app: &App) -> Result<Login, ApiError> {
        match app.authenticator {
            Some(_) => extensions.get().cloned().ok_or_else(|| ApiError::internal("this route has no role")),
            None => Ok(Login::unrestricted()),
        }
    }

    /// Of any client of a server that has no roles.
    pub fn unrestricted() -> Login {
        Login { caller: Caller::unrestricted(), term: Term::Lasting }
    }
}
