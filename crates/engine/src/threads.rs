//! The engine's own threads. One may be the last to hold the engine, so the last handle waits for them: otherwise the
//! process could exit while RocksDB is being closed.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use freshet_cluster::Presence;
use parking_lot::Mutex;

use crate::signal::Signal;
use crate::{Engine, Result};

const FOLLOW_RETRY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Threads(Mutex<Vec<(Arc<Signal>, JoinHandle<()>)>>);

impl Threads {
    /// Calls `turn` again after the time that it returns, or when `signal` is raised. The thread ends with the engine, or
    /// when `turn` returns `None`, as it must once the engine is shut down.
    pub fn spawn(
        &self,
        name: &str,
        engine: &Engine,
        signal: Arc<Signal>,
        mut turn: impl FnMut(&Engine) -> Option<Duration> + Send + 'static,
    ) -> Result<()> {
        let (weak, raised) = (Arc::downgrade(&engine.0), signal.clone());
        let run = move || {
            while let Some(pause) = Engine::upgrade(&weak).and_then(|engine| turn(&engine)) {
                raised.wait(pause);
            }
        };
        let builder = std::thread::Builder::new().name(name.to_owned()).stack_size(freshet_runtime::STACK_SIZE);
        self.0.lock().push((signal, builder.spawn(run).map_err(freshet_runtime::Error::Thread)?));
        Ok(())
    }

    pub fn join(&self) {
        let mut threads = self.0.lock();
        threads.iter().for_each(|(signal, _)| signal.raise());
        // A panic has been reported already.
        threads.drain(..).for_each(|(_, thread)| drop(thread.join()));
    }
}

/// Applies the commands that other servers write.
pub(crate) fn follow_commands(had_ended: bool) -> impl FnMut(&Engine) -> Option<Duration> {
    let mut last_error = None;
    move |engine| {
        let caught_up = engine.0.replica.catch_up();
        let (has_ended, error) = (caught_up.as_ref().is_ok_and(|now| now.has_ended), caught_up.err());
        engine.check_is_running().ok()?;
        if let Some(error) = error.as_ref().filter(|_| error != last_error) {
            tracing::error!("cannot follow the command topic: {error}");
        }
        last_error = error;
        if has_ended && !had_ended {
            engine.follow_termination();
            return None;
        }
        Some(FOLLOW_RETRY)
    }
}

/// Exchanges reports with the other servers.
pub(crate) fn take_part() -> impl FnMut(&Engine) -> Option<Duration> {
    let mut presence = Presence::default();
    move |engine| {
        if engine.check_is_running().is_err() {
            std::mem::take(&mut presence).leave(engine.cluster());
            return None;
        }
        let create = |topic| engine.0.replica.reconciler.topics.create_internal(&[topic]);
        Some(presence.turn(engine.cluster(), &engine.snapshot().all_local(), create))
    }
}
