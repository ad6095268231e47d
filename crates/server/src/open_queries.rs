//! Counts the queries that clients have open, and knows whose each is.

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::StatusCode;
use freshet_session::Caller;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::error::ApiError;

/// Callers' names, by the query's id in upper case.
type Owners = Arc<Mutex<HashMap<String, String>>>;

pub(crate) struct OpenQueries {
    limit: usize,
    places: Arc<Semaphore>,
    owners: Owners,
}

/// The query counts as open until this is dropped.
pub(crate) struct Place {
    owned: Option<(Owners, String)>,
    _permit: OwnedSemaphorePermit,
}

impl OpenQueries {
    pub fn new(limit: usize) -> OpenQueries {
        OpenQueries { limit, places: Arc::new(Semaphore::new(limit)), owners: Owners::default() }
    }

    pub fn admit(&self) -> Result<Place, ApiError> {
        let permit = self.places.clone().try_acquire_owned().map_err(|_| {
            let message = format!("{} queries are open, which is the limit (freshet.limit.open.queries)", self.limit);
            ApiError::new(StatusCode::TOO_MANY_REQUESTS, message)
        })?;
        Ok(Place { owned: None, _permit: permit })
    }

    pub fn set_owner(&self, place: &mut Place, id: &str, caller: &Caller) {
        self.owners.lock().insert(id.to_ascii_uppercase(), caller.name.clone());
        place.owned = Some((self.owners.clone(), id.to_ascii_uppercase()));
    }

    pub fn is_another_callers(&self, id: &str, caller: &Caller) -> bool {
        self.owners.lock().get(&id.to_ascii_uppercase()).is_some_and(|owner| *owner != caller.name)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if let Some((owners, id)) = &self.owned {
            owners.lock().remove(id);
        }
    }
}
