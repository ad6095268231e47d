//! HTTP Basic, against a file with a line `user: bcrypt-hash,role` for each user.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use freshet_session::{Caller, Role};
use openssl::sha::Sha256;
use parking_lot::RwLock;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::{Login, Term};
use crate::error::ApiError;

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);
/// Wrong passwords can take this many cores, and no more.
const HASHES_AT_ONCE: usize = 1;

type Users = HashMap<String, Arc<User>>;

pub(super) struct Passwords {
    file: PathBuf,
    users: RwLock<Users>,
    hashing: Arc<Semaphore>,
}

struct User {
    login: Login,
    hash: String,
    /// A fast digest of the password, once the slow hash has proved it right.
    verified: OnceLock<[u8; 32]>,
}

/// A line of the password file. `cost` is bcrypt's.
pub fn password_line(user: &str, password: &str, role: Role, cost: u32) -> Result<String, String> {
    if user.is_empty()
        || user.starts_with('#')
        || user.contains(|c: char| c == ':' || c.is_whitespace() || c.is_control())
    {
        return Err("a user's name has no colon or space, and does not begin with #".to_owned());
    }
    if !(1..=71).contains(&password.len()) {
        return Err("a password has from 1 to 71 bytes".to_owned());
    }
    let hash = bcrypt::hash(password, cost).map_err(|error| error.to_string())?;
    Ok(format!("{user}: {hash},{role}"))
}

impl Passwords {
    pub fn load(file: &Path) -> Result<Passwords, String> {
        let hashing = Arc::new(Semaphore::new(HASHES_AT_ONCE));
        Ok(Passwords { file: file.into(), users: RwLock::new(read(file)?), hashing })
    }

    pub async fn keep_current(&self) {
        let mut last_error = None;
        loop {
            tokio::time::sleep(RELOAD_INTERVAL).await;
            let file = self.file.clone();
            let Ok(read) = spawn_blocking(move || read(&file)).await else { continue };
            let error = read.map(|users| self.replace(users)).err();
            if let Some(error) = error.as_ref().filter(|_| error != last_error) {
                tracing::error!("{error}; the users stay as they were");
            }
            last_error = error;
        }
    }

    /// Users whose lines have not changed stay verified.
    fn replace(&self, mut users: Users) {
        let mut current = self.users.write();
        for (name, user) in &mut users {
            if let Some(same) =
                current.get(name).filter(|old| old.hash == user.hash && old.login.caller.role == user.login.caller.role)
            {
                *user = same.clone();
            }
        }
        *current = users;
    }

    /// With the role that the file gives now.
    pub fn user_with(&self, name: &str, hash: &str) -> Option<Login> {
        self.users.read().get(name).filter(|user| user.hash == hash).map(|user| user.login.clone())
    }

    /// `encoded` is what follows `Basic`.
    pub async fn check(&self, encoded: &str) -> Result<Login, ApiError> {
        let refusal = || ApiError::unauthorized("the user or the password is wrong");
        let mut name = BASE64_STANDARD.decode(encoded).map_err(|_| refusal())?;
        let colon = memchr::memchr(b':', &name).ok_or_else(refusal)?;
        let password = name.split_off(colon + 1);
        let user = str::from_utf8(&name[..colon]).ok().and_then(|name| self.users.read().get(name).cloned());
        if let Some(user) = user.as_ref().filter(|user| user.is_known_to_have(&password)) {
            return Ok(user.login.clone());
        }
        // An unknown user takes as long to refuse as a known one.
        let stand_in = self.users.read().values().next().cloned();
        let turn = self.hashing.clone().acquire_owned().await;
        let verified = spawn_blocking(move || {
            let _turn = turn;
            let Some(user) = user else {
                std::hint::black_box(stand_in.map(|other| bcrypt::verify(&password, &other.hash)));
                return None;
            };
            user.verify(&password).then(|| user.login.clone())
        });
        verified.await.ok().flatten().ok_or_else(refusal)
    }
}

impl User {
    /// The slow hash has a random salt, which serves here too.
    fn digest(&self, password: &[u8]) -> [u8; 32] {
        let mut digest = Sha256::new();
        digest.update(self.hash.as_bytes());
        digest.update(password);
        digest.finish()
    }

    fn is_known_to_have(&self, password: &[u8]) -> bool {
        self.verified.get().is_some_and(|known| openssl::memcmp::eq(known, &self.digest(password)))
    }

    fn verify(&self, password: &[u8]) -> bool {
        // Another request may have proved it while this one waited for its turn.
        let is_right = self.is_known_to_have(password) || bcrypt::verify(password, &self.hash).unwrap_or(false);
        if is_right {
            self.verified.get_or_init(|| self.digest(password));
        }
        is_right
    }
}

fn read(file: &Path) -> Result<Users, String> {
    let text = std::fs::read_to_string(file).map_err(|error| error.to_string());
    text.and_then(|text| parse(&text))
        .map_err(|cause| format!("cannot use the password file {}: {cause}", file.display()))
}

/// An error never quotes its line, which may hold a password in the clear.
fn parse(text: &str) -> Result<Users, String> {
    let mut users = Users::new();
    for (line, number) in
        text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
    {
        let wrong = |cause: &str| format!("line {number}: {cause}");
        let parts = line.split_once(':').and_then(|(name, rest)| Some((name.trim(), rest.trim().split_once(',')?)));
        let (name, (hash, role)) = parts.ok_or_else(|| wrong("write USER: HASH,ROLE, as `freshet password` does"))?;
        hash.parse::<bcrypt::HashParts>()
            .map_err(|_| wrong("the hash is not bcrypt's; `freshet password` makes one"))?;
        let role = Some(role.trim().parse().map_err(wrong)?);
        let login = Login { caller: Caller::new(name.into(), role), term: Term::Password(hash.into()) };
        let user = User { login, hash: hash.to_owned(), verified: OnceLock::new() };
        if users.insert(name.to_owned(), Arc::new(user)).is_some() {
            return Err(wrong("an earlier line has the same user"));
        }
    }
    Ok(users)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_verified_password_needs_no_slow_hash_even_after_the_file_is_read_again() {
        let text = password_line("ann", "right", Role::Reader, 4).unwrap();
        let users = RwLock::new(parse(&text).unwrap());
        let passwords = Passwords { file: PathBuf::new(), users, hashing: Arc::new(Semaphore::new(1)) };
        let [right, wrong] = ["ann:right", "ann:wrong"].map(|pair| BASE64_STANDARD.encode(pair));
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            assert!(passwords.check(&right).await.is_ok());
            passwords.replace(parse(&text).unwrap());
            let _no_hashing = passwords.hashing.acquire().await;
            assert!(passwords.check(&right).now_or_never().is_some_and(|checked| checked.is_ok()));
            assert!(passwords.check(&wrong).now_or_never().is_none());
        });
    }
}
