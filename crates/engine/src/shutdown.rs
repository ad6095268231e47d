//! Tells whatever waits that the server is going.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, ErrorKind, Result};

#[derive(Clone, Default)]
pub(crate) struct Shutdown(Arc<AtomicBool>);

impl Shutdown {
    pub fn begin(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn has_begun(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Fails once it has begun.
    pub fn check(&self) -> Result<()> {
        if self.has_begun() { Err(Error::new(ErrorKind::Unavailable, "the server is shutting down")) } else { Ok(()) }
    }
}
