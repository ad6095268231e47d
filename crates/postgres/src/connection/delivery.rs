//! Sends a result's rows as they come, until there are enough, the query ends, or the client cancels or leaves.

use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use tokio::time::{Instant, sleep_until};

use super::Connection;
use super::extended::check_formats;
use crate::copy;
use crate::error::{Error, Result, code, notice, warning};
use crate::rows::{Entry, Rows};

#[derive(Clone, Copy)]
pub(super) enum Form<'f> {
    /// With the format of each column.
    DataRows(&'f [i16]),
    Lines(&'f copy::Options),
}

impl Connection {
    /// Returns how many were sent, which is less than `limit` only at the end.
    pub(super) async fn deliver(&mut self, rows: &mut Rows, limit: Option<u64>, form: Form<'_>) -> Result<u64> {
        if let Form::DataRows(formats) = form {
            check_formats(formats, rows.columns.0.len())?;
        }
        let (deadline, mut count) = (self.context.settings.statement_timeout().map(|time| Instant::now() + time), 0);
        while Some(count) != limit {
            if let Some(sent) = self.send_next(rows, form) {
                count += sent;
                if self.wire.is_full() {
                    self.wire.flush().await?;
                }
                continue;
            }
            if let Some(end) = rows.end() {
                return end.map(|()| count);
            }
            // The end of a short result usually comes with its rows, and they leave together.
            let has_more = rows.wait().now_or_never().is_some();
            if !has_more {
                self.wire.flush().await?;
            }
            tokio::select! {
                biased;
                () = self.cancellation.requested() => {
                    return Err(Error::new(code::CANCELED, "canceling statement due to user request"));
                }
                Some(()) = OptionFuture::from(deadline.map(sleep_until)) => {
                    return Err(Error::new(code::CANCELED, "canceling statement due to statement timeout"));
                }
                error = self.wire.closed() => return Err(error),
                () = async { if !has_more { rows.wait().await } } => {}
            }
        }
        Ok(count)
    }

    /// How many rows the next entry was. `None` if none has come.
    fn send_next(&mut self, rows: &mut Rows, form: Form) -> Option<u64> {
        self.arena.reset();
        self.body.clear();
        rows.next(&self.arena, |columns, entry| {
            let is_row = matches!(entry, Entry::Row(_));
            match (entry, form) {
                (Entry::Row(values), Form::DataRows(formats)) => {
                    columns.write_row(values, formats, &mut self.body);
                    self.wire.send_body(b'D', &self.body);
                }
                (Entry::Row(values), Form::Lines(options)) => {
                    options.write_line(values, &columns.0, &mut self.body);
                    self.wire.send_body(b'd', &self.body);
                }
                (Entry::Remark(text), _) => self.wire.send(notice(text)),
                (Entry::Warning(text), _) => self.wire.send(warning(text)),
            }
            is_row.into()
        })
    }
}
