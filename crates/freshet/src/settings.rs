//! Gathers a service's settings from a file, the environment and the command line.

use std::path::PathBuf;

use freshet_settings::Settings;

#[derive(clap::Args)]
pub struct SettingSources {
    /// Settings in Java's .properties syntax, such as a ksql-server.properties
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// One setting; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

#[derive(clap::Args)]
pub struct SettingArguments {
    #[command(flatten)]
    sources: SettingSources,
    /// Where the embedded log and local state are kept [default: freshet-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    /// Run headless: this file holds every statement
    #[arg(long, value_name = "FILE")]
    queries_file: Option<String>,
}

impl SettingSources {
    /// In order, so that later ones win.
    pub fn gather(&self) -> Result<Vec<(String, String)>, String> {
        let mut given = match &self.config {
            Some(file) => freshet_properties::read(file)?,
            None => Vec::new(),
        };
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((Settings::name_of_variable(name.to_str()?)?, value.to_string_lossy().into_owned()))
        });
        given.extend(variables);
        for pair in &self.set {
            // What follows another separator may be a secret.
            let named = pair.split([':', ' ']).next().unwrap_or_default();
            let (name, value) =
                pair.split_once('=').ok_or_else(|| format!("--set {named} has no value: write KEY=VALUE"))?;
            given.push((name.trim().to_owned(), value.to_owned()));
        }
        Ok(given)
    }
}

impl SettingArguments {
    /// The value of a setting that Freshet itself does not keep.
    pub fn given(&self, name: &str) -> Result<Option<String>, String> {
        Ok(self.sources.gather()?.into_iter().rfind(|(given, _)| given == name).map(|(_, value)| value))
    }

    /// With a warning for each that is ignored. `more` are the command's own flags, each by its setting's name.
    pub fn load(
        self,
        more: Vec<(&str, Option<String>)>,
    ) -> Result<(Settings, Vec<String>), Box<dyn std::error::Error>> {
        let mut given = self.sources.gather()?;
        let flags = [("freshet.data.dir", self.data_dir), ("ksql.queries.file", self.queries_file)];
        given.extend(flags.into_iter().chain(more).filter_map(|(name, value)| Some((name.to_owned(), value?))));
        Ok(Settings::load(given)?)
    }
}
