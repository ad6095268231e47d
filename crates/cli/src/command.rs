//! The client's own commands, which the server never sees.

use std::path::PathBuf;

use crate::{Error, Format, Result};

#[derive(Debug, PartialEq)]
pub(crate) enum Command {
    Clear,
    Exit,
    Help,
    History,
    /// Here and below, `None` asks what is in use.
    Output(Option<Format>),
    Server(Option<String>),
    Spool(Option<PathBuf>),
    SpoolOff,
    Version,
}

/// No SQL statement starts with one of these.
pub(crate) const NAMES: [&str; 9] =
    ["CLEAR", "EXIT", "HELP", "HISTORY", "OUTPUT", "QUIT", "SERVER", "SPOOL", "VERSION"];

pub(crate) const HELP: &str = "\
A statement ends with ; and may span lines.

  SHOW STREAMS;  SHOW TABLES;  SHOW TOPICS;  SHOW QUERIES;  SHOW FUNCTIONS;
  DESCRIBE name [EXTENDED];              its columns, and its queries
  SELECT * FROM name EMIT CHANGES;       rows as they come, until Ctrl+C
  SELECT * FROM name WHERE id = 'k';     the present rows of a table
  PRINT 'topic' FROM BEGINNING;          a topic's records, in any format
  SET 'auto.offset.reset' = 'earliest';  later queries read from the start
  DEFINE name = 'value';                 later statements may say ${name}
  RUN SCRIPT 'file.sql';                 the statements of a file

A command takes one line.

  output [FORMAT]         show or change the format: TABULAR, JSON or CSV
  server [URL]            show or change the server
  spool FILE, spool off   copy statements and replies to a file
  history, clear, version, help, exit

Tab completes. Up, Down and Ctrl+R find earlier statements.
Ctrl+C ends a query, or drops what is being typed. Ctrl+D leaves.";

/// The first word of `text`, if that names a command.
pub(crate) fn name(text: &str) -> Option<&'static str> {
    let word = text.split(|c: char| c.is_whitespace() || c == ';').next()?;
    NAMES.into_iter().find(|name| name.eq_ignore_ascii_case(word))
}

impl Command {
    /// `line` starts with one of [`NAMES`], and may end with `;`.
    pub fn parse(line: &str) -> Result<Command> {
        let name = name(line).expect("the line holds a command");
        let written = line[name.len()..].trim().trim_end_matches(';').trim_end();
        let is = |word: &str| written.eq_ignore_ascii_case(word);
        Ok(match (name, argument(written)?) {
            ("CLEAR", None) => Command::Clear,
            ("EXIT" | "QUIT", None) => Command::Exit,
            ("HELP", _) => Command::Help,
            ("HISTORY", None) => Command::History,
            ("OUTPUT", None) => Command::Output(None),
            ("OUTPUT", _) if is("TABULAR") => Command::Output(Some(Format::Tabular)),
            ("OUTPUT", _) if is("JSON") => Command::Output(Some(Format::Json)),
            ("OUTPUT", _) if is("CSV") => Command::Output(Some(Format::Csv)),
            ("OUTPUT", _) => {
                return Err(Error::Input(format!("{written} is not an output format: use TABULAR, JSON or CSV")));
            }
            ("SERVER", url) => Command::Server(url),
            ("SPOOL", _) if is("OFF") => Command::SpoolOff,
            ("SPOOL", path) => Command::Spool(path.map(PathBuf::from)),
            ("VERSION", None) => Command::Version,
            _ => return Err(Error::Input(format!("{name} takes no argument, but was given {written}"))),
        })
    }
}

/// Bare, or in quotes as a SQL string is.
fn argument(written: &str) -> Result<Option<String>> {
    let Some(quote) = ["'", "\""].into_iter().find(|quote| written.starts_with(quote)) else {
        return Ok(Some(written.to_owned()).filter(|bare| !bare.is_empty()));
    };
    let inside = written[1..].strip_suffix(quote);
    let inside = inside.ok_or_else(|| Error::Input(format!("{written} must end with {quote}, as it starts")))?;
    Ok(Some(inside.replace(&quote.repeat(2), quote)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_may_be_bare_or_quoted() {
        let spool = |path: &str| Command::Spool(Some(path.into()));
        for (line, expected) in [
            ("spool Out put.txt", spool("Out put.txt")),
            ("SPOOL 'it''s; å.txt' ;", spool("it's; å.txt")),
            ("spool 'off'", spool("off")),
            ("Spool off;", Command::SpoolOff),
            ("output json", Command::Output(Some(Format::Json))),
            ("quit;", Command::Exit),
        ] {
            assert_eq!(Command::parse(line).unwrap(), expected);
        }
        for (line, words) in [("output xml", "JSON or CSV"), ("exit now", "no argument"), ("spool '", "must end")] {
            assert!(Command::parse(line).unwrap_err().to_string().contains(words), "{line}");
        }
    }
}
