//! Runs scripts: their statements, the client's commands, and the files that they name.

use std::io::{self, Write};
use std::path::Path;
use std::rc::Rc;

use freshet_sql::Statement;
use tokio::runtime::Runtime;

use crate::command::{Command, HELP};
use crate::conversation::Conversation;
use crate::output::takes_commands;
use crate::page::{Page, Style};
use crate::position::Position;
use crate::script::{self, Step};
use crate::table::cell;
use crate::{Client, Error, Format, Result, ScriptFiles};

pub struct Shell {
    pub(crate) runtime: Rc<Runtime>,
    pub(crate) conversation: Conversation,
    pub(crate) history: Vec<String>,
    pub(crate) has_exited: bool,
    files: ScriptFiles,
}

impl Shell {
    pub fn new(client: Client, format: Format) -> Result<Shell> {
        // The worker closes an interrupted query's connection while this thread waits at the prompt.
        let runtime = Rc::new(tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?);
        let conversation = Conversation::new(client, format);
        Ok(Shell { runtime, conversation, history: Vec::new(), has_exited: false, files: ScriptFiles::default() })
    }

    /// As `DEFINE` does.
    pub fn define(&mut self, name: &str, value: &str) {
        self.conversation.variables.define(name, value);
    }

    /// Prints each reply on standard output. Stops at the first failed statement, at `exit`, or at Ctrl+C.
    pub fn run_script(&mut self, script: &str) -> Result<()> {
        let outcome = self.runtime.clone().block_on(async {
            tokio::select! {
                biased;
                _ = tokio::signal::ctrl_c() => Err(Error::Interrupted),
                outcome = self.run_steps(script) => outcome,
            }
        });
        self.files = ScriptFiles::default();
        match &outcome {
            // The terminal has echoed ^C, with no newline.
            Err(Error::Interrupted) => self.conversation.output.tell(&Page::of(Style::Plain, "\nQuery terminated"))?,
            // The error itself matters more than a failure to spool it.
            Err(error) => drop(self.conversation.output.record(&error.page())),
            Ok(()) => {}
        }
        outcome
    }

    pub fn run_file(&mut self, path: &Path) -> Result<()> {
        let script = self.files.enter(path).map_err(Error::Input)?;
        self.run_script(&script)
    }

    pub(crate) async fn greeting(client: &Client) -> Result<String> {
        Ok(format!("Connected to {}, service {}.", client.url(), cell(&client.info().await?["ksqlServiceId"])))
    }

    pub(crate) async fn run_steps(&mut self, script: &str) -> Result<()> {
        let (mut position, mut passed) = (Position::default(), 0);
        for step in script::steps(script) {
            let span = step.span();
            position.advance(&script[passed..span.start]);
            passed = span.start;
            let text = &script[span.range()];
            self.conversation.output.record(&Page::of(Style::Plain, &format!("ksql> {text}")))?;
            let outcome = match step {
                Step::Command(_) => self.run_command(text).await.map_err(|error| position.name_line(error)),
                Step::Statement(_) => match self.conversation.parse(text) {
                    Some(Statement::RunScript { path }) => {
                        self.run_nested(Path::new(&path)).await.map_err(|error| position.name_line(error))
                    }
                    parsed => self
                        .conversation
                        .send(&position.indent(text), parsed)
                        .await
                        .map_err(|error| position.place(error)),
                },
            };
            outcome?;
            if self.has_exited {
                break;
            }
        }
        Ok(())
    }

    async fn run_nested(&mut self, path: &Path) -> Result<()> {
        let script = self.files.enter(path).map_err(Error::Input)?;
        let outcome = Box::pin(self.run_steps(&script)).await;
        self.files.leave();
        outcome.map_err(|error| match error {
            Error::Refused(message) | Error::Input(message) => Error::Input(format!("{}: {message}", path.display())),
            other => other,
        })
    }

    async fn run_command(&mut self, line: &str) -> Result<()> {
        let conversation = &mut self.conversation;
        let mut page = conversation.output.page();
        match Command::parse(line)? {
            Command::Clear if takes_commands(&io::stdout()) => io::stdout().write_all(b"\x1b[H\x1b[2J")?,
            Command::Clear => {}
            Command::Exit => self.has_exited = true,
            Command::Help => page.paragraph(Style::Plain, HELP),
            Command::History => (1..).zip(&self.history).for_each(|(number, entry)| {
                page.paragraph(Style::Plain, &format!("{number:>4}  {}", entry.replace('\n', "\n      ")));
            }),
            Command::Output(None) => page.line(&format!("{:?}", conversation.format).to_uppercase()),
            Command::Output(Some(format)) => conversation.format = format,
            Command::Server(None) => page.line(&conversation.client.url()),
            Command::Server(Some(url)) => {
                let client = Client::new(&url)?;
                conversation.confirm(&Shell::greeting(&client).await?)?;
                conversation.client = client;
            }
            Command::Spool(None) => page.line(&match conversation.output.spool_path() {
                Some(path) => format!("Spooling to {}", path.display()),
                None => "Not spooling. Start with SPOOL 'file'".to_owned(),
            }),
            Command::Spool(Some(path)) => {
                conversation.output.start_spool(&path)?;
                conversation.confirm(&format!("Spooling to {}, until SPOOL OFF", path.display()))?;
            }
            Command::SpoolOff => {
                let stopped = conversation.output.stop_spool();
                conversation
                    .confirm(&stopped.map_or("Not spooling".to_owned(), |path| format!("Wrote {}", path.display())))?;
            }
            Command::Version => {
                let info = conversation.client.info().await?;
                let server = cell(info.get("freshetVersion").unwrap_or(&info["version"]));
                page.line(&format!("Client {}, server {server}", env!("CARGO_PKG_VERSION")));
            }
        }
        conversation.output.show(&page)
    }
}
