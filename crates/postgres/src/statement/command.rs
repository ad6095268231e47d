//! A statement of Freshet's that is not a query.

use freshet_engine::{Action, Executed, Parsed};

use super::parameters::{Inserted, Parameter};
use super::template::{Argument, Template};
use super::text::Text;
use super::{Context, Names};
use crate::error::{Error, Result, code};
use crate::replies::Table;

pub(crate) struct Command {
    template: Template,
    /// The shape of its reply, if that has rows.
    pub table: Option<Table>,
    /// What `CommandComplete` says.
    pub tag: String,
    pub writes: bool,
}

impl Command {
    pub fn new(
        text: &Text,
        names: &Names,
        template: Template,
        parameters: &[Parameter],
        context: &Context,
    ) -> Result<Command> {
        let samples: Vec<_> = parameters.iter().map(Parameter::sample).collect();
        let sql = context.render(&template, &samples)?;
        let parsed = Parsed::only(&sql, &context.session)
            .map_err(|error| template.place(Error::new(code::SYNTAX, error), &sql, &samples))?;
        let writes = !matches!(Action::of(&parsed.statement), Ok(Action::Define | Action::Ask(_)));
        Ok(Command { table: Table::of(&parsed.statement), tag: tag(text, names), writes, template })
    }

    /// Blocks. A `SET` or a `DEFINE` changes the context's session.
    pub fn run(&self, arguments: &[Argument], context: &mut Context) -> Result<Vec<Executed>> {
        let (sql, engine) = (context.render(&self.template, arguments)?, context.gate.engine());
        let screened = context.session.screen_script(&sql, engine.settings())?;
        let mut session = context.session.clone();
        let executed = engine.execute(screened, &mut session);
        let executed = executed.map_err(|failure| self.template.place(failure.error.into(), &sql, arguments))?;
        context.keep(session).map(|()| executed)
    }
}

fn tag(text: &Text, names: &Names) -> String {
    const NOUNS: [&str; 7] = ["STREAM", "TABLE", "VIEW", "TYPE", "FUNCTION", "CONNECTOR", "QUERY"];
    let verb = text.words[0].text.to_uppercase();
    match (verb.as_str(), NOUNS.iter().filter_map(|noun| Some(((1..6).find(|&at| text.is(at, noun))?, noun))).min()) {
        ("INSERT", _) => format!("INSERT 0 {}", Inserted::of(text, names).map_or(0, |inserted| inserted.rows)),
        ("DELETE", _) => "DELETE 1".to_owned(),
        ("CREATE" | "DROP" | "ALTER", Some((_, noun))) => format!("{verb} {noun}"),
        _ => verb,
    }
}
