//! One token for all the clients of a server, renewed when half its life has passed.

use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

/// A thousand Kafka clients must not each wait for an issuer that is away.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Token {
    pub value: String,
    pub expires_at: SystemTime,
}

pub struct Tokens {
    fetch: Box<dyn Fn() -> Result<Token, String> + Send + Sync>,
    /// The last answer, and when to ask again. It is locked during a fetch.
    last: Mutex<Option<(Result<Token, String>, SystemTime)>>,
}

impl Tokens {
    pub fn new(fetch: impl Fn() -> Result<Token, String> + Send + Sync + 'static) -> Tokens {
        Tokens { fetch: Box::new(fetch), last: Mutex::default() }
    }

    /// While no new token can be had, the last one serves until it expires.
    pub fn current(&self) -> Result<Token, String> {
        let last = &mut *self.last.lock();
        if let Some((answer, _)) = last.as_ref().filter(|(_, ask_at)| SystemTime::now() < *ask_at) {
            return answer.clone();
        }
        let (fetched, now) = ((self.fetch)(), SystemTime::now());
        let old = last.take().and_then(|(answer, _)| answer.ok()).filter(|old| now < old.expires_at);
        let (answer, ask_at) = match (fetched, old) {
            (Ok(token), _) => {
                let life = token.expires_at.duration_since(now).unwrap_or_default();
                (Ok(token), now + life / 2)
            }
            (Err(cause), Some(old)) => {
                tracing::warn!("{cause}; the last token serves until it expires");
                let ask_at = old.expires_at.min(now + PAUSE_AFTER_FAILURE);
                (Ok(old), ask_at)
            }
            (Err(cause), None) => (Err(cause), now + PAUSE_AFTER_FAILURE),
        };
        last.insert((answer, ask_at)).0.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_token_is_shared_and_outlasts_a_failed_renewal_only_until_it_expires() {
        let (answers, queue) = mpsc::channel();
        let queue = Mutex::new(queue);
        let tokens = Tokens::new(move || queue.lock().try_recv().expect("it asks too often"));
        let current = || tokens.current().map(|token| token.value);
        let expires_at = SystemTime::now() + Duration::from_secs(3600);
        answers.send(Ok(Token { value: "first".to_owned(), expires_at })).unwrap();
        assert_eq!([current(), current()], [Ok("first".to_owned()), Ok("first".to_owned())]);

        for (expires_at, expected) in [(expires_at, Ok("old".to_owned())), (SystemTime::now(), Err("away".to_owned()))]
        {
            *tokens.last.lock() = Some((Ok(Token { value: "old".to_owned(), expires_at }), SystemTime::UNIX_EPOCH));
            answers.send(Err("away".to_owned())).unwrap();
            assert_eq!(current(), expected);
        }
    }
}
