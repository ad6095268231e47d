//! Something that is made from key stores, and made again when their files change.

use std::path::PathBuf;

use parking_lot::{Mutex, RwLock};

pub struct Reloading<T> {
    files: Vec<PathBuf>,
    make: Box<dyn Fn() -> Result<T, String> + Send + Sync>,
    /// Their bytes, and not their times: Kubernetes replaces a secret through a link.
    contents: Mutex<Vec<Option<Vec<u8>>>>,
    current: RwLock<T>,
}

impl<T: Clone> Reloading<T> {
    pub fn new(
        files: Vec<PathBuf>,
        make: impl Fn() -> Result<T, String> + Send + Sync + 'static,
    ) -> Result<Self, String> {
        let contents = Mutex::new(contents_of(&files));
        Ok(Reloading { current: RwLock::new(make()?), files, make: Box::new(make), contents })
    }

    pub fn current(&self) -> T {
        self.current.read().clone()
    }

    /// Reads the files. If they have changed into something unusable, it logs that once and stays as it is.
    pub fn refresh(&self) {
        let known = &mut *self.contents.lock();
        let contents = contents_of(&self.files);
        if contents != *known {
            *known = contents;
            match (self.make)() {
                Ok(made) => *self.current.write() = made,
                Err(cause) => tracing::error!("{cause}; the certificates stay as they were"),
            }
        }
    }
}

fn contents_of(files: &[PathBuf]) -> Vec<Option<Vec<u8>>> {
    files.iter().map(|file| std::fs::read(file).ok()).collect()
}
