//! The `ksql>` prompt.

use std::io;
use std::path::PathBuf;

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use crate::table::cell;
use crate::{Error, Result, Shell};

const HISTORY_LINES: usize = 1000;

const HELP: &str = "\
A statement ends with ; and may span lines.

  SHOW STREAMS;  SHOW TABLES;  SHOW TOPICS;  SHOW QUERIES;  SHOW FUNCTIONS;
  DESCRIBE name [EXTENDED];                its columns, and what its queries have done
  SELECT * FROM name EMIT CHANGES;         rows as they come, until Ctrl+C
  SELECT * FROM name WHERE key = 'k';      the present rows of a table
  SET 'auto.offset.reset' = 'earliest';    later queries read from the start; UNSET undoes it
  DEFINE name = 'value';                   later statements may say ${name}; UNDEFINE undoes it

  help      this text
  exit      leave; so do quit and Ctrl+D
  Up, Down and Ctrl+R go through earlier statements. Ctrl+C drops the one being typed.";

impl Shell {
    /// Reads statements from the terminal until the user leaves.
    pub fn run_prompt(&mut self) -> Result<()> {
        let client = &self.session.client;
        let info = self.runtime.block_on(client.info())?;
        let service = info["KsqlServerInfo"].get("ksqlServiceId").ok_or_else(|| client.not_understood())?;
        println!("Connected to {}, service {}. Type help for help, exit to leave.", client.url(), cell(service));

        let config = rustyline::Config::builder().max_history_size(HISTORY_LINES).map_err(io::Error::other)?;
        let mut editor = DefaultEditor::with_config(config.build()).map_err(io::Error::other)?;
        // History is a convenience: a home directory that cannot be read or written must not stop the prompt.
        let history = history_file();
        let _ = history.as_ref().map(|file| editor.load_history(file));

        while let Some(input) = read_input(&mut editor)? {
            let _ = editor.add_history_entry(input.trim());
            let _ = history.as_ref().map(|file| editor.append_history(file));
            match command(&input) {
                Some(Command::Exit) => break,
                Some(Command::Help) => println!("{HELP}"),
                None => match self.run_script(&input) {
                    Err(error @ Error::Io(_)) => return Err(error),
                    Err(error) => drop(error.report()),
                    Ok(()) => {}
                },
            }
        }
        Ok(())
    }
}

enum Command {
    Exit,
    Help,
}

fn command(input: &str) -> Option<Command> {
    match input.trim().trim_end_matches(';').to_ascii_lowercase().as_str() {
        "exit" | "quit" => Some(Command::Exit),
        "help" => Some(Command::Help),
        _ => None,
    }
}

/// One command, or lines up to the end of a statement. `None` at Ctrl+D.
fn read_input(editor: &mut DefaultEditor) -> Result<Option<String>> {
    let mut input = String::new();
    loop {
        match editor.readline(if input.is_empty() { "ksql> " } else { "> " }) {
            Ok(line) => input += &(line + "\n"),
            Err(ReadlineError::Interrupted) => input.clear(),
            Err(ReadlineError::Eof) => return Ok(None),
            Err(error) => return Err(io::Error::other(error).into()),
        }
        if input.trim().is_empty() {
            input.clear();
        } else if command(&input).is_some() || freshet_sql::is_complete(&input) {
            return Ok(Some(input));
        }
    }
}

fn history_file() -> Option<PathBuf> {
    std::env::home_dir().map(|home| home.join(".freshet_history"))
}
