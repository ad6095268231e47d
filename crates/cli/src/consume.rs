//! `freshet consume`: a topic's records as lines.

use std::io::{self, IsTerminal, Write};

use crate::client::runtime;
use crate::{Client, LineLayout, Result, escape};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// Up to the records that are there at the start.
    UpToNow,
    Follow,
}

/// Writes to standard output. A pipe or file gets the records' own bytes, and a terminal an escaped form.
pub fn consume(client: &Client, topic: &str, layout: &LineLayout, extent: Extent) -> Result<()> {
    let mut out = io::stdout().lock();
    let on_terminal = out.is_terminal();
    runtime()?.block_on(async {
        let mut reply = client.consume(topic, layout, extent).await?;
        while let Some(lines) = reply.next().await? {
            if on_terminal {
                out.write_all(escape::keeping(&String::from_utf8_lossy(&lines), &['\n', '\t']).as_bytes())?;
            } else {
                out.write_all(&lines)?;
            }
        }
        Ok(out.flush()?)
    })
}
