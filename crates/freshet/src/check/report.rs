//! The findings of a check as text, with those that say the same told once.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::process::ExitCode;

use freshet_check::{Finding, FindingKind};

#[derive(Default)]
pub struct Report {
    setting_warnings: Vec<String>,
    setting_error: Option<String>,
    /// Each finding, with the places that it holds for.
    entries: Vec<(Finding, Vec<String>)>,
    entry_by_cause: HashMap<String, usize>,
    /// For each statement, its gravest finding.
    verdicts: Vec<Option<FindingKind>>,
}

impl Report {
    pub fn add_settings(&mut self, warnings: Vec<String>) {
        self.setting_warnings = warnings;
    }

    pub fn refuse_settings(self, cause: String) -> Report {
        Report { setting_error: Some(cause), ..self }
    }

    pub fn add_statement(&mut self, file: &Path, findings: Vec<Finding>) {
        self.verdicts.push(findings.iter().map(|finding| finding.kind).min());
        for finding in findings {
            let (place, next) = (format!("{}:{}", file.display(), finding.line), self.entries.len());
            // Two errors with the same words may need different cures, unless the advice names one.
            let entry = match finding.kind == FindingKind::Fails && finding.advice.is_none() {
                true => next,
                false => *self.entry_by_cause.entry(finding.cause.clone()).or_insert(next),
            };
            match self.entries.get_mut(entry) {
                Some((_, places)) => places.push(place),
                None => self.entries.push((finding, vec![place])),
            }
        }
    }

    pub fn status(&self) -> ExitCode {
        if self.setting_error.is_some() || self.count(FindingKind::Fails) > 0 {
            ExitCode::FAILURE
        } else if self.count(FindingKind::Unchecked) > 0 {
            ExitCode::from(3)
        } else {
            ExitCode::SUCCESS
        }
    }

    fn count(&self, kind: FindingKind) -> usize {
        self.verdicts.iter().filter(|verdict| **verdict == Some(kind)).count()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(cause) = &self.setting_error {
            return writeln!(f, "settings: fails: {cause}\n\nA server would not start, so no statement was checked.");
        }
        self.setting_warnings.iter().try_for_each(|warning| writeln!(f, "settings: differs: {warning}"))?;
        for (Finding { kind, cause, excerpt, advice, .. }, places) in &self.entries {
            let label = match kind {
                FindingKind::Fails => "fails",
                FindingKind::Unchecked => "not checked",
                FindingKind::Differs => "differs",
                FindingKind::Assumed => "assumed",
            };
            writeln!(f, "{}: {label}: {cause}", places[0])?;
            excerpt.iter().try_for_each(|excerpt| writeln!(f, "{excerpt}"))?;
            advice.iter().try_for_each(|advice| writeln!(f, "  help: {advice}"))?;
            places[1..].chunks(4).try_for_each(|places| writeln!(f, "  also: {}", places.join(", ")))?;
        }
        if !self.entries.is_empty() || !self.setting_warnings.is_empty() {
            writeln!(f)?;
        }
        let [fail, differ, unchecked] =
            [FindingKind::Fails, FindingKind::Differs, FindingKind::Unchecked].map(|kind| self.count(kind));
        let total = self.verdicts.len();
        let (plain, plural) = (total - fail - differ - unchecked, if total == 1 { "" } else { "s" });
        writeln!(
            f,
            "{total} statement{plural}: {fail} failing, {differ} different, {unchecked} not checked, {plain} fine"
        )
    }
}
