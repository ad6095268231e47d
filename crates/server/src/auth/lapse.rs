//! Ends a request that stays open, once its caller would no longer be let in.

use std::sync::Arc;
use std::time::Duration;

use freshet_session::{Caller, Role};
use jsonwebtoken::get_current_timestamp;

use super::Login;
use crate::app::App;
use crate::error::ApiError;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// How long a login holds.
#[derive(Clone)]
pub(super) enum Term {
    Lasting,
    /// While the user has this hash in the password file.
    Password(Arc<str>),
    /// Up to this second.
    Token(u64),
}

/// What a request was let in on.
pub(crate) struct Admission {
    pub login: Login,
    pub needed: Role,
}

impl Admission {
    /// Waits until the caller is refused, which may be never.
    pub async fn lapse(&self, app: &App) -> ApiError {
        if matches!(self.login.term, Term::Lasting) {
            return std::future::pending().await;
        }
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            if let Err(refusal) = self.check(app) {
                return refusal;
            }
        }
    }

    fn check(&self, app: &App) -> Result<(), ApiError> {
        Ok(self.login.current_caller(app)?.must_be(self.needed, "this request")?)
    }
}

impl Login {
    /// With the role that they have now, if their credentials still hold.
    pub fn current_caller(&self, app: &App) -> Result<Caller, ApiError> {
        match &self.term {
            Term::Token(until) if get_current_timestamp() > *until => {
                Err(ApiError::unauthorized("the token has expired: send the request again with a new one"))
            }
            Term::Password(hash) => {
                let passwords = app.authenticator.as_ref().and_then(|all| all.passwords.as_ref());
                let current = passwords.and_then(|passwords| passwords.user_with(&self.caller.name, hash));
                let gone = || ApiError::unauthorized("the user has been removed, or has a new password");
                Ok(current.ok_or_else(gone)?.caller)
            }
            Term::Token(_) | Term::Lasting => Ok(self.caller.clone()),
        }
    }
}
