//! A thread that works for as long as its handle is kept.

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

/// Dropping it tells the thread to stop, and waits for that.
pub(crate) struct Background(Option<(Sender<()>, JoinHandle<()>)>);

/// How the thread learns that it should end.
pub(crate) struct Stop(Receiver<()>);

impl Background {
    pub fn spawn(name: &str, work: impl FnOnce(Stop) + Send + 'static) -> io::Result<Background> {
        let (sender, receiver) = mpsc::channel();
        let thread = std::thread::Builder::new().name(name.to_owned()).spawn(move || work(Stop(receiver)))?;
        Ok(Background(Some((sender, thread))))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            // A panic has been reported already.
            drop(thread.join());
        }
    }
}

impl Stop {
    /// Waits out `pause`, unless it does.
    pub fn comes_within(&self, pause: Duration) -> bool {
        self.0.recv_timeout(pause) != Err(RecvTimeoutError::Timeout)
    }
}
