//! The `ksql>` prompt.

mod catalog;
mod complete;
mod highlight;
mod keywords;

use std::borrow::Cow;
use std::io;
use std::path::PathBuf;

use rustyline::completion::{Completer, Pair};
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::Validator;
use rustyline::{Behavior, CompletionType, Config, Context, Helper};

use self::catalog::ServerCatalog;
use crate::page::{Page, Style};
use crate::{Error, Result, Shell, script};

const HISTORY_ENTRIES: usize = 1000;

type Editor = rustyline::Editor<Typing, FileHistory>;

/// One input as it is being typed. The editor knows only the present line.
struct Typing {
    earlier_lines: String,
    catalog: ServerCatalog,
}

impl Shell {
    /// Reads statements from the terminal until the user leaves.
    pub fn run_prompt(&mut self) -> Result<()> {
        let greeting = self.runtime.block_on(Shell::greeting(&self.conversation.client))?;
        self.conversation
            .output
            .tell(&Page::of(Style::Plain, &format!("{greeting}\nType help for help, exit to leave.")))?;

        let mut editor = editor().map_err(io::Error::other)?;
        // History is a convenience: a home directory that cannot be read or written must not stop the prompt.
        let history = history_file();
        let _ = history.as_ref().map(|file| editor.load_history(file));

        while !self.has_exited {
            // Each input gets a new catalog, since the last may have changed the server's.
            let catalog = ServerCatalog::new(self.conversation.client.clone(), self.runtime.clone());
            editor.set_helper(Some(Typing { earlier_lines: String::new(), catalog }));
            let Some(input) = read_input(&mut editor)? else { break };
            let _ = editor.add_history_entry(freshet_sql::mask_secrets(input.trim()));
            let _ = history.as_ref().map(|file| editor.append_history(file));
            self.history = editor.history().iter().cloned().collect();
            match self.run_script(&input) {
                Err(error @ Error::Io(_)) => return Err(error),
                Err(error) => drop(error.report()),
                Ok(()) => {}
            }
        }
        Ok(())
    }
}

fn editor() -> rustyline::Result<Editor> {
    let config = Config::builder()
        .max_history_size(HISTORY_ENTRIES)?
        .completion_type(CompletionType::List)
        .completion_show_all_if_ambiguous(true)
        // The prompt stays on the terminal when the results go to a pipe.
        .behavior(Behavior::PreferTerm);
    Editor::with_config(config.build())
}

/// Lines up to the end of a statement or command. `None` at Ctrl+D.
fn read_input(editor: &mut Editor) -> Result<Option<String>> {
    let mut input = String::new();
    loop {
        editor.helper_mut().expect("the editor has a helper").earlier_lines.clone_from(&input);
        match editor.readline(if input.is_empty() { "ksql> " } else { "> " }) {
            Ok(line) => input += &(line + "\n"),
            Err(ReadlineError::Interrupted) => input.clear(),
            Err(ReadlineError::Eof) => return Ok(None),
            Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                Error::Input("the terminal sent text that is not UTF-8".to_owned()).report();
                input.clear();
            }
            Err(error) => return Err(io::Error::other(error).into()),
        }
        if input.trim().is_empty() {
            input.clear();
        } else if script::is_complete(&input) {
            return Ok(Some(input));
        }
    }
}

fn history_file() -> Option<PathBuf> {
    std::env::home_dir().map(|home| home.join(".freshet_history"))
}

impl Completer for Typing {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<Pair>)> {
        let passed = self.earlier_lines.len();
        let (start, found) = complete::complete(&(self.earlier_lines.clone() + line), passed + cursor, &self.catalog);
        let pairs = found.into_iter().map(|text| Pair { display: text.clone(), replacement: text });
        Ok(start.checked_sub(passed).map_or((cursor, Vec::new()), |start| (start, pairs.collect())))
    }
}

impl Highlighter for Typing {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        highlight::highlight(&self.earlier_lines, line).into()
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}

impl Hinter for Typing {
    type Hint = String;
}

impl Validator for Typing {}

impl Helper for Typing {}
