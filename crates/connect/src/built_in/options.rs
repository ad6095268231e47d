//! Reads a built-in connector's settings, and notices those that nothing reads.

use std::num::NonZeroU32;
use std::str::FromStr;

use freshet_types::nearest_name;

use crate::Config;

pub(super) struct Options<'c> {
    config: &'c Config,
    known: Vec<&'c str>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    JsonLines,
    Csv,
}

/// What a line or record that cannot be moved does.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tolerance {
    Stop,
    Skip,
}

impl Tolerance {
    pub fn meet(self, problem: String) -> Result<(), String> {
        if self == Tolerance::Stop {
            return Err(problem);
        }
        tracing::warn!("skipped: {}", problem.replace(char::is_control, "\u{fffd}"));
        Ok(())
    }
}

impl<'c> Options<'c> {
    pub fn new(config: &'c Config) -> Options<'c> {
        Options { config, known: Vec::new() }
    }

    pub fn text(&mut self, name: &'c str) -> Option<&'c str> {
        self.known.push(name);
        self.config.get(name).map(String::as_str)
    }

    pub fn required(&mut self, name: &'c str) -> Result<&'c str, String> {
        self.text(name).filter(|value| !value.is_empty()).ok_or_else(|| format!("this connector needs '{name}'"))
    }

    /// `wanted` says what the text must be.
    pub fn parsed<T>(
        &mut self,
        name: &'c str,
        wanted: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let parse = |text| parse(text).ok_or_else(|| format!("'{name}' cannot be {text:?}: use {wanted}"));
        self.text(name).map(parse).transpose()
    }

    pub fn number<T: FromStr>(&mut self, name: &'c str, wanted: &str) -> Result<Option<T>, String> {
        self.parsed(name, wanted, |text| text.parse().ok())
    }

    pub fn choice<T: Copy>(&mut self, name: &'c str, choices: &[(&str, T)]) -> Result<Option<T>, String> {
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        let wanted = format!("{} or {}", names[..names.len() - 1].join(", "), names[names.len() - 1]);
        self.parsed(name, &wanted, |text| Some(choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text))?.1))
    }

    /// The rest of each name that begins with `prefix`, and its value.
    pub fn with_prefix(&mut self, prefix: &str) -> Vec<(&'c str, &'c str)> {
        let found = self.config.iter().filter(|(name, _)| name.starts_with(prefix));
        self.known.extend(found.clone().map(|(name, _)| name.as_str()));
        found.map(|(name, value)| (&name[prefix.len()..], value.as_str())).collect()
    }

    pub fn columns(&mut self) -> Option<Vec<String>> {
        self.text("columns").map(names_in)
    }

    /// In order, and each once.
    pub fn sink_topics(&mut self) -> Result<Vec<String>, String> {
        let mut topics = names_in(self.required("topics")?);
        topics.sort();
        topics.dedup();
        Ok(topics)
    }

    pub fn source_topic(&mut self) -> Result<String, String> {
        // The planner reads this one, when it creates the topic.
        self.number::<NonZeroU32>("partitions", "a whole number above 0")?;
        self.required("topic").map(str::to_owned)
    }

    pub fn file(&mut self) -> Result<(String, Format), String> {
        let file = self.required("file")?;
        let by_name = match file.rsplit('.').next().unwrap_or_default().to_lowercase().as_str() {
            "csv" | "tsv" => Some(Format::Csv),
            "json" | "jsonl" | "ndjson" => Some(Format::JsonLines),
            _ => None,
        };
        let format = self.choice("format", &[("JSON", Format::JsonLines), ("CSV", Format::Csv)])?.or(by_name);
        Ok((
            file.to_owned(),
            format.ok_or_else(|| format!("the name {file:?} does not tell its format: set 'format' to JSON or CSV"))?,
        ))
    }

    pub fn delimiter(&mut self) -> Result<Option<u8>, String> {
        self.parsed("delimiter", "one punctuation mark, or TAB", |text| match text.as_bytes() {
            b"TAB" | b"\t" => Some(b'\t'),
            &[mark] if mark.is_ascii_punctuation() && mark != b'"' => Some(mark),
            _ => None,
        })
    }

    pub fn tolerance(&mut self) -> Result<Tolerance, String> {
        Ok(self
            .choice("errors.tolerance", &[("none", Tolerance::Stop), ("all", Tolerance::Skip)])?
            .unwrap_or(Tolerance::Stop))
    }

    pub fn check_all_are_known(&self, class: &str) -> Result<(), String> {
        let Some(unknown) = self.config.keys().find(|name| !self.known.contains(&name.as_str())) else { return Ok(()) };
        let hint = match nearest_name(&unknown.to_lowercase(), self.known.iter().copied()) {
            Some(nearest) => format!("did you mean '{nearest}'?"),
            None => format!("it has {}", self.known.join(", ")),
        };
        Err(format!("{class} has no setting {unknown:?}; {hint}"))
    }
}

fn names_in(list: &str) -> Vec<String> {
    list.split(',').map(|name| name.trim().to_owned()).collect()
}
