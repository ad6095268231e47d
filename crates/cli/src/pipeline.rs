//! `freshet dump` and `freshet apply`: the service as a file.

use std::path::PathBuf;

use serde_json::json;

use crate::client::runtime;
use crate::output::Output;
use crate::page::Page;
use crate::variables::Variables;
use crate::{Client, Error, Result, ScriptFiles};

pub fn dump(client: &Client) -> Result<()> {
    let reply = runtime()?.block_on(client.statement(&json!({"ksql": "SHOW CREATE ALL;"})))?;
    let script = reply[0]["commandStatus"]["message"].as_str().ok_or_else(|| client.not_understood())?;
    let mut output = Output::default();
    let mut page = output.page();
    // Not `lines`, which would take a carriage return out of a literal.
    script.split_terminator('\n').for_each(|line| page.data(line.to_owned()));
    output.show(&page)
}

pub struct Apply {
    pub file: PathBuf,
    pub dry_run: bool,
    pub prune: bool,
    pub variables: Vec<(String, String)>,
}

impl Apply {
    pub fn run(&self, client: &Client) -> Result<()> {
        let script = ScriptFiles::default().enter(&self.file).map_err(Error::Input)?;
        let mut variables = Variables::default();
        self.variables.iter().for_each(|(name, value)| variables.define(name, value));
        let request = json!({"ksql": script, "sessionVariables": variables});
        let reply = match runtime()?.block_on(client.apply(&request, self.dry_run, self.prune)) {
            Err(Error::Refused(cause)) => return Err(Error::Refused(format!("{}: {cause}", self.file.display()))),
            reply => reply?,
        };
        let (steps, mut page) = (reply.as_array().ok_or_else(|| client.not_understood())?, Page::default());
        for step in steps {
            let (action, object) =
                step["action"].as_str().zip(step["object"].as_str()).ok_or_else(|| client.not_understood())?;
            page.line(&format!("{action} {object}"));
        }
        page.line(&match steps.len() {
            0 => "Nothing to change.".to_owned(),
            _ if self.dry_run => "This was a dry run: nothing was changed.".to_owned(),
            1 => "Made 1 change.".to_owned(),
            count => format!("Made {count} changes."),
        });
        Output::default().show(&page)
    }
}
