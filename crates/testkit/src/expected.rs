//! The lists of runs that are known to differ, and whether a set of results agrees with them.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use crate::discover::read_text;
use crate::{Inputs, NOT_REFUSED, RunResult};

#[derive(Default)]
pub(crate) struct Expected {
    /// With the runs whose wrong values are corrected on purpose.
    failures: BTreeSet<String>,
    accepted_refusals: BTreeSet<String>,
}

pub(crate) struct Verdict {
    /// How many runs failed as a list says.
    pub known: usize,
    pub surprises: Vec<String>,
}

impl Expected {
    /// Each list has one run's id on a line. A line that starts with `#` gives the reason for those below it.
    /// A list that is left out is empty.
    pub fn read(folder: &Path, inputs: Inputs) -> Result<Expected, String> {
        let list = |name: &str| {
            if folder.is_dir() && !folder.join(name).exists() {
                return Ok(BTreeSet::new());
            }
            let text =
                read_text(&folder.join(name)).map_err(|error| format!("{}: {error}", folder.join(name).display()))?;
            Ok::<BTreeSet<String>, String>(
                text.lines()
                    .map(str::trim)
                    .filter(|line| !line.is_empty() && !line.starts_with('#'))
                    .map(str::to_owned)
                    .collect(),
            )
        };
        let mut failures = &list("known-failures.txt")? | &list("corrected-values.txt")?;
        if inputs == Inputs::SpreadByKey {
            failures.extend(list("one-partition.txt")?);
        }
        Ok(Expected { failures, accepted_refusals: list("accepted-refusals.txt")? })
    }

    pub fn judge(&self, results: &[RunResult]) -> Verdict {
        let (mut verdict, mut times_seen) = (Verdict { known: 0, surprises: Vec::new() }, HashMap::new());
        for result in results {
            let mut id = id_of(result);
            let repeat = *times_seen.entry(id.clone()).and_modify(|count| *count += 1).or_insert(1);
            if repeat > 1 {
                id += &format!(" ({repeat})");
            }
            let is_accepted = self.accepted_refusals.contains(&id);
            match (result.passed, self.failures.contains(&id)) {
                (true, is_listed) if is_listed || is_accepted => {
                    verdict.surprises.push(format!("PASS {id}\n  take it off its list"))
                }
                (true, _) => {}
                (false, is_listed) if is_listed || (is_accepted && result.message == NOT_REFUSED) => verdict.known += 1,
                (false, _) => verdict.surprises.push(format!("FAIL {id}\n  {}", result.message.replace('\n', "\n  "))),
            }
        }
        verdict
    }
}

fn id_of(result: &RunResult) -> String {
    let file = result.file.file_name().unwrap_or_default().to_string_lossy();
    let variant = if result.variant.is_empty() { String::new() } else { format!(" [{}]", result.variant) };
    format!("{file}: {}{variant}", result.name.trim())
}
