//! Where pages go: standard output or standard error, and the file of `SPOOL`.

use std::env;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::page::{Page, Style};
use crate::{Error, Result, reply};

#[derive(Default)]
pub(crate) struct Output {
    spool: Option<(PathBuf, File)>,
}

impl Output {
    /// The width is asked for each time, since the window may be resized.
    pub fn page(&self) -> Page {
        if !io::stdout().is_terminal() {
            return Page::piped();
        }
        Page::new(terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into()))
    }

    pub fn show(&mut self, page: &Page) -> Result<()> {
        write(page, io::stdout().lock())?;
        self.record(page)
    }

    /// On standard error, which is not part of a script's results.
    pub fn tell(&mut self, page: &Page) -> Result<()> {
        tell_terminal(page);
        self.record(page)
    }

    /// Tells the `warnings` of one of the server's messages.
    pub fn warn_of(&mut self, message: &Value) -> Result<()> {
        let mut warnings = reply::items(&message["warnings"]).iter().filter_map(|warning| warning["message"].as_str());
        warnings.try_for_each(|warning| self.tell(&Page::of(Style::Warning, &format!("warning: {warning}"))))
    }

    /// In the spool file alone. A file that cannot be written ends the spooling.
    pub fn record(&mut self, page: &Page) -> Result<()> {
        let Some((path, mut file)) = self.spool.take() else { return Ok(()) };
        file.write_all(page.plain().as_bytes()).map_err(|error| cannot_spool(&path, &error))?;
        self.spool = Some((path, file));
        Ok(())
    }

    pub fn spool_path(&self) -> Option<&Path> {
        self.spool.as_ref().map(|(path, _)| path.as_path())
    }

    /// It appends, so that a mistyped name destroys no file.
    pub fn start_spool(&mut self, path: &Path) -> Result<()> {
        if let Some(current) = self.spool_path() {
            return Err(Error::Input(format!("already spooling to {}: end that with SPOOL OFF", current.display())));
        }
        let file = File::options().create(true).append(true).open(path).map_err(|error| cannot_spool(path, &error))?;
        self.spool = Some((path.to_owned(), file));
        Ok(())
    }

    pub fn stop_spool(&mut self) -> Option<PathBuf> {
        self.spool.take().map(|(path, _)| path)
    }
}

fn cannot_spool(path: &Path, error: &io::Error) -> Error {
    Error::Input(format!("cannot spool to {}: {error}", path.display()))
}

pub(crate) fn tell_terminal(page: &Page) {
    // There is nowhere left to report that this failed.
    let _ = write(page, io::stderr().lock());
}

pub(crate) fn warn(warning: &str) {
    tell_terminal(&Page::of(Style::Warning, &format!("warning: {warning}")));
}

/// Whether `stream` is a terminal that obeys escape sequences.
pub(crate) fn takes_commands(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && env::var_os("TERM").is_none_or(|kind| kind != "dumb")
}

fn write(page: &Page, mut stream: impl Write + IsTerminal) -> io::Result<()> {
    let has_colour = takes_commands(&stream) && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    stream.write_all(if has_colour { page.coloured() } else { page.plain() }.as_bytes())?;
    stream.flush()
}
