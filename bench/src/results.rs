//! The figures, as they are kept in `results.json`.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::engine::Engine;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Sample {
    pub records: u64,
    pub cpu_seconds: f64,
    pub seconds: f64,
    pub peak_memory_bytes: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Latency {
    /// The rate of input at which it was measured.
    pub records_per_second: u64,
    pub p50_millis: f64,
    pub p99_millis: f64,
}

/// One workload on one engine. Rates are medians, and memory is the highest of any sample.
#[derive(Serialize, Deserialize)]
pub struct Run {
    pub workload: String,
    pub engine: Engine,
    pub records_per_cpu_second: f64,
    pub least_records_per_cpu_second: f64,
    pub most_records_per_cpu_second: f64,
    pub records_per_second: f64,
    pub peak_memory_bytes: u64,
    pub latency: Option<Latency>,
    pub samples: Vec<Sample>,
}

#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub workload: String,
    pub engine: Engine,
    pub error: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Results {
    pub runs: Vec<Run>,
    pub failures: Vec<Failure>,
}

impl Run {
    /// Takes at least one sample.
    pub fn new(workload: &str, engine: Engine, samples: Vec<Sample>) -> Run {
        let sorted_rates = |time: fn(&Sample) -> f64| {
            let mut rates: Vec<f64> = samples.iter().map(|one| (one.records as f64 / time(one)).round()).collect();
            rates.sort_by(f64::total_cmp);
            rates
        };
        let median = |rates: &[f64]| rates[rates.len() / 2].midpoint(rates[(rates.len() - 1) / 2]);
        let (by_cpu, by_clock) = (sorted_rates(|one| one.cpu_seconds), sorted_rates(|one| one.seconds));
        Run {
            workload: workload.to_owned(),
            engine,
            records_per_cpu_second: median(&by_cpu),
            least_records_per_cpu_second: by_cpu[0],
            most_records_per_cpu_second: by_cpu[by_cpu.len() - 1],
            records_per_second: median(&by_clock),
            peak_memory_bytes: samples.iter().map(|sample| sample.peak_memory_bytes).max().unwrap_or(0),
            latency: None,
            samples,
        }
    }
}

impl Results {
    /// A later file's figures for a workload replace an earlier one's, since only ratios within one run mean anything.
    pub fn read(paths: &[PathBuf]) -> Result<Results> {
        let mut all = Results::default();
        for path in paths {
            let parse = || Result::Ok(serde_json::from_slice::<Results>(&std::fs::read(path)?)?);
            let later = parse().map_err(|error| format!("cannot read {}: {error}", path.display()))?;
            let is_kept = |workload: &str| later.runs.iter().all(|run| run.workload != workload);
            all.runs.retain(|run| is_kept(&run.workload));
            all.failures.retain(|failure| is_kept(&failure.workload));
            all.runs.extend(later.runs);
            all.failures.extend(later.failures);
        }
        Ok(all)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        write_file(path, &(serde_json::to_string_pretty(self)? + "\n"))
    }

    pub fn find(&self, workload: &str, engine: Engine) -> Option<&Run> {
        self.runs.iter().find(|run| run.workload == workload && run.engine == engine)
    }

    /// The runs of two engines, for each workload that both ran.
    pub fn pairs(&self, [own, other]: [Engine; 2]) -> impl Iterator<Item = (&Run, &Run)> {
        let ours = self.runs.iter().filter(move |run| run.engine == own);
        ours.filter_map(move |run| Some((run, self.find(&run.workload, other)?)))
    }
}

pub fn write_file(path: &Path, text: &str) -> Result<()> {
    Ok(std::fs::write(path, text).map_err(|error| format!("cannot write {}: {error}", path.display()))?)
}
