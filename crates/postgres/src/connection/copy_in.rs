//! Takes the data of a `COPY ... FROM STDIN`, and writes it as it comes.

use freshet_session::{Denial, Role};
use pgwire::messages::PgWireFrontendMessage as Incoming;
use pgwire::messages::copy::CopyInResponse;

use super::Connection;
use crate::copy::{Lines, Loader, Options, Target};
use crate::error::{Error, Result, code};

/// Lines that have arrived are written together, up to about this size.
const BATCH_BYTES: usize = 1 << 20;

impl Connection {
    pub(super) async fn copy_in(&mut self, target: &Target, options: &Options) -> Result<String> {
        self.check_may_write()?;
        let (target, own_options) = (target.clone(), options.clone());
        let loader = self.context.blocking(move |context| Loader::new(&target, own_options, &context)).await?;
        let (width, mut written) = (loader.columns.len(), 0);
        self.wire.send(CopyInResponse::new(0, width as i16, vec![0; width]));
        let outcome = self.load(loader, options, &mut written).await;
        self.transaction.iter_mut().filter(|_| written > 0).for_each(|transaction| transaction.note_write());
        outcome.map_err(|error| error.hint(format!("rows that were written before this, and stay: {written}")))?;
        Ok(format!("COPY {written}"))
    }

    async fn load(&mut self, mut loader: Loader, options: &Options, written: &mut u64) -> Result<()> {
        let (mut input, mut has_ended) = (Lines::default(), false);
        while !has_ended {
            let (mut lines, mut size) = (Vec::new(), 0);
            while !has_ended && size < BATCH_BYTES && (lines.is_empty() || self.wire.has_message()?) {
                match self.wire.receive().await? {
                    Incoming::CopyData(message) => {
                        size += message.data.len();
                        input.add(&message.data, options, &mut lines);
                    }
                    Incoming::CopyDone(_) => {
                        has_ended = true;
                        lines.extend(input.rest());
                    }
                    Incoming::CopyFail(_) => return Err(Error::new(code::CANCELED, "the client has ended the COPY")),
                    // A driver may send these before it knows that the statement is a `COPY`.
                    Incoming::Flush(_) | Incoming::Sync(_) => {}
                    _ => return Err(Error::violation("expected the data of a COPY").fatal()),
                }
            }
            self.check_login()?;
            self.context.session.caller.must_be(Role::Writer, "COPY FROM")?;
            let outcome;
            (outcome, loader) = self.context.blocking(move |_| Ok((loader.load(&lines), loader))).await?;
            *written = loader.written;
            outcome?;
            let settings = self.context.gate.engine().settings();
            if input.partial_bytes() > settings.limits.request_bytes {
                return Err(Denial::request_too_large("a line", settings).into());
            }
        }
        Ok(())
    }
}
