//! `freshet migrate`: applies numbered SQL files once each, and keeps their history on the server.

mod files;
mod history;
mod project;
mod statements;
mod status;
mod store;

use std::collections::BTreeMap;

use self::files::Migration;
pub use self::history::State;
use self::history::{Event, History};
pub use self::project::Project;
use self::store::Store;
use crate::output::Output;
use crate::page::{Page, Style};
use crate::{Client, Error, Format, Result, Shell};

/// A project, and the service that it is applied to.
pub struct Migrations {
    project: Project,
    store: Store,
    output: Output,
}

/// Which of the files after the current version to apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selection {
    All,
    Next,
    Until(u32),
    Only(u32),
}

impl Migrations {
    pub fn open(project: Project, client: Client) -> Result<Migrations> {
        Ok(Migrations { store: Store::open(client, &project)?, project, output: Output::default() })
    }

    pub fn initialize(&mut self) -> Result<()> {
        self.store.create()?;
        self.say(&format!("The stream {} holds the history", self.store.stream))
    }

    /// Each file starts with `variables`, and with nothing that another has `SET` or `DEFINE`d.
    pub fn apply(&mut self, selection: Selection, variables: &BTreeMap<String, String>) -> Result<()> {
        self.store.create()?;
        let (mut history, chosen) = self.choose(selection)?;
        chosen.iter().try_for_each(|migration| statements::of(migration, variables).map(drop))?;
        for migration in &chosen {
            history = self.apply_one(migration, variables, &history)?;
        }
        self.say(&match chosen.is_empty() {
            true => format!("Nothing to apply. {}", status::current(&history)),
            false => status::current(&history),
        })
    }

    /// Prints what [`Migrations::apply`] would send, has the server check it, and changes nothing.
    pub fn dry_run(&mut self, selection: Selection, variables: &BTreeMap<String, String>) -> Result<()> {
        let (client, mut so_far) = (self.store.client().clone(), String::new());
        for migration in self.choose(selection)?.1 {
            let mut page = Page::default();
            page.styled(Style::Title, &format!("-- Would apply {migration}"));
            for text in statements::of(&migration, variables)? {
                page.paragraph(Style::Plain, &text);
                so_far += &format!("{}\n", freshet_sql::escape_references(&text));
            }
            self.output.show(&page)?;
            let checked = self.store.wait(client.check(&serde_json::json!({"ksql": so_far})));
            checked.map_err(|error| Error::Input(format!("{}: {error}", migration.path.display())))?;
        }
        self.say("-- This was a dry run: nothing was applied")
    }

    pub fn info(&mut self) -> Result<()> {
        let mut page = self.output.page();
        status::print(&mut page, &self.store.read()?, &self.project.migrations()?);
        self.output.show(&page)
    }

    pub fn validate(&mut self) -> Result<()> {
        let history = self.store.read()?;
        status::validate(&history, &self.project.migrations()?)?;
        self.say(&format!("Each applied migration matches its file. {}", status::current(&history)))
    }

    /// Records a state and the file's present checksum, and runs nothing.
    pub fn mark(&mut self, version: u32, state: State) -> Result<()> {
        self.store.create()?;
        let history = self.store.read()?;
        let running = history.running().filter(|event| event.version == version);
        let event = match (state, running, history.running()) {
            (State::Error, Some(running), _) => running.ended(state, Some("marked as failed".to_owned())),
            (State::Error, None, _) => return Err(Error::Input(format!("version {version} is not running"))),
            (_, None, Some(other)) => return Err(status::is_running(other)),
            _ => Event::start(files::find(&self.project.migrations()?, version)?).ended(state, None),
        };
        self.store.append(event, &history)?.ok_or_else(|| outrun(version))?;
        self.say(&format!("Version {version} is now {state}"))
    }

    /// Deletes the history, and leaves what the migrations made.
    pub fn destroy(&mut self) -> Result<()> {
        match self.store.destroy()? {
            true => self.say(&format!("Dropped the stream {} and its topic", self.store.stream)),
            false => self.say("There is no history to delete"),
        }
    }

    fn choose(&mut self, selection: Selection) -> Result<(History, Vec<Migration>)> {
        let (mut files, history) = (self.project.migrations()?, self.store.read()?);
        if let Some(running) = history.running() {
            return Err(status::is_running(running));
        }
        status::validate(&history, &files)?;
        if let Selection::Until(version) | Selection::Only(version) = selection {
            files::find(&files, version)?;
        }
        files.retain(|file| Some(file.version) > history.current());
        match selection {
            Selection::All => {}
            Selection::Next => files.truncate(1),
            Selection::Until(last) => files.retain(|file| file.version <= last),
            Selection::Only(version) if Some(version) <= history.current() => {
                return Err(Error::Input(format!("version {version} is not pending. {}", status::current(&history))));
            }
            Selection::Only(version) => files.retain(|file| file.version == version),
        }
        Ok((history, files))
    }

    fn apply_one(
        &mut self,
        migration: &Migration,
        variables: &BTreeMap<String, String>,
        history: &History,
    ) -> Result<History> {
        let (version, start) = (migration.version, Event::start(migration));
        let mut shell = Shell::new(self.store.client().clone(), Format::Tabular)?;
        variables.iter().for_each(|(name, value)| shell.define(name, value));
        let history = self.store.append(start.clone(), history)?.ok_or_else(|| outrun(version))?;

        let outcome = self.say(&format!("Applying {migration}"));
        let failure = outcome.and_then(|()| self.store.wait(shell.run_steps(&migration.script))).err();
        let end = match &failure {
            None => start.ended(State::Migrated, None),
            Some(error) => start.ended(State::Error, error.to_string().lines().next().map(str::to_owned)),
        };
        let recorded = self.store.append(end, &history).map_err(|error| error.to_string());
        let recorded = recorded.and_then(|history| history.ok_or("it was marked meanwhile".to_owned()));
        let path = migration.path.display();
        match (failure, recorded) {
            (None, Ok(history)) => Ok(history),
            (None, Err(cause)) => Err(Error::Input(format!(
                "version {version} was applied, but that is not recorded: {cause}\n\
                 Record it with `freshet migrate mark {version} migrated`."
            ))),
            (Some(Error::Interrupted), Ok(_)) => {
                let note = format!("Version {version} is recorded as failed, and a part of it may have taken effect.");
                self.output.tell(&Page::of(Style::Warning, &note)).and(Err(Error::Interrupted))
            }
            (Some(error), Ok(_)) => Err(Error::Input(format!(
                "{path}: {error}\nVersion {version} is recorded as failed. The statements before this one have taken \
                 effect, and the next `apply` runs the file from its start."
            ))),
            (Some(error), Err(cause)) => Err(Error::Input(format!(
                "{path}: {error}\nThat failure is not recorded: {cause}\n\
                 Record it with `freshet migrate mark {version} failed`."
            ))),
        }
    }

    fn say(&mut self, line: &str) -> Result<()> {
        // As an `Error::Io`, a closed pipe would pass for success while migrations are still to come.
        let shown = self.output.show(&Page::of(Style::Plain, line));
        shown.map_err(|error| Error::Input(format!("cannot write to standard output: {error}")))
    }
}

fn outrun(version: u32) -> Error {
    Error::Input(format!(
        "another run has just changed the history, so this one left version {version} alone: see `freshet migrate info`"
    ))
}
