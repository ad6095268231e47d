//! Keeps a Kerberos ticket from a keytab in the ticket cache, where each client's GSSAPI finds it.
//!
//! librdkafka can run `kinit` too, but does so for each client, and through a shell.

use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

#[derive(Clone, PartialEq)]
pub(in crate::kafka) struct Keytab {
    pub file: String,
    pub principal: String,
    pub kinit: String,
    pub renewal_interval: Duration,
}

/// Dropping it ends the renewals.
pub(super) struct Renewals {
    _stop: mpsc::Sender<()>,
}

impl Keytab {
    pub(super) fn log_in(self) -> Result<Renewals, String> {
        self.get_ticket()?;
        let (stop, stopped) = mpsc::channel();
        let renew = move || {
            while stopped.recv_timeout(self.renewal_interval) == Err(RecvTimeoutError::Timeout) {
                self.get_ticket().unwrap_or_else(|cause| tracing::warn!("{cause}"));
            }
        };
        std::thread::Builder::new().name("kerberos".to_owned()).spawn(renew).map_err(|error| error.to_string())?;
        Ok(Renewals { _stop: stop })
    }

    fn get_ticket(&self) -> Result<(), String> {
        let Keytab { file, principal, kinit, .. } = self;
        let run = Command::new(kinit).args(["-k", "-t", file, "--", principal]).stdin(Stdio::null()).output();
        let run =
            run.map_err(|error| format!("cannot run {kinit}: {error}; install it, or set sasl.kerberos.kinit.cmd"))?;
        match run.status.success() {
            true => Ok(()),
            false => {
                Err(format!("cannot get a ticket for {principal}: {}", String::from_utf8_lossy(&run.stderr).trim()))
            }
        }
    }
}
