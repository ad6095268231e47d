//! The figures and their ratios, as Markdown.

use crate::engine::Engine;
use crate::results::{Results, Run};
use crate::workload::{WASM_FILTER, Workload};

pub fn markdown(results: &Results) -> String {
    let mut text = String::from(
        "| Workload | Engine | Records per CPU-second | Range | Freshet's ratio | Records a second | Peak memory | p50 / p99 |\n\
         |---|---|---:|---:|---:|---:|---:|---:|\n",
    );
    text.extend(results.runs.iter().map(|run| row(results, run)));
    text += "\n| Freshet's | Over that of | Geometric mean | Worst | Workloads |\n|---|---|---:|---:|---:|\n";
    for pair in Engine::PEERS.map(|peer| [Engine::Freshet, peer]) {
        text += &ratios(results, "Records per CPU-second", pair, f64::lt, |run| Some(run.records_per_cpu_second));
        text += &ratios(results, "Records a second", pair, f64::lt, |run| Some(run.records_per_second));
        text += &ratios(results, "Peak memory", pair, f64::gt, |run| Some(run.peak_memory_bytes as f64));
        text += &ratios(results, "p99 latency", pair, f64::gt, |run| run.latency.map(|latency| latency.p99_millis));
    }
    text +=
        &ratios(results, "Records per CPU-second, stateless", [Engine::Freshet, Engine::CopyLoop], f64::lt, |run| {
            Workload::named(&run.workload).is_ok_and(|one| one.is_stateless).then_some(run.records_per_cpu_second)
        });
    text += &ratios(results, "Records per CPU-second", [Engine::Freshet, Engine::InMemory], f64::lt, |run| {
        Some(run.records_per_cpu_second)
    });
    text += &ratios(
        results,
        "Records a second, in memory on all threads",
        [Engine::InMemoryParallel, Engine::InMemory],
        f64::lt,
        |run| Some(run.records_per_second),
    );
    let rate = |workload| results.find(workload, Engine::Freshet).map(|run| run.records_per_cpu_second);
    if let Some((wasm, built_in)) = rate(WASM_FILTER).zip(rate("filter-built-in")) {
        text +=
            &format!("\nThe filter through WASM runs at {:.2} of its built-in equivalent's rate.\n", wasm / built_in);
    }
    for failure in &results.failures {
        text += &format!("\n{} failed on {}: {}\n", failure.workload, failure.engine.name(), failure.error);
    }
    text
}

fn row(results: &Results, run: &Run) -> String {
    let freshet = results.find(&run.workload, Engine::Freshet).filter(|_| run.engine != Engine::Freshet);
    let ratio = freshet.map(|ours| format!("{:.2}", ours.records_per_cpu_second / run.records_per_cpu_second));
    let latency = run.latency.map(|one| {
        format!("{:.0} / {:.0} ms at {}", one.p50_millis, one.p99_millis, grouped(one.records_per_second as f64))
    });
    let cells = [
        run.workload.clone(),
        run.engine.name().to_owned(),
        grouped(run.records_per_cpu_second),
        format!("{} to {}", grouped(run.least_records_per_cpu_second), grouped(run.most_records_per_cpu_second)),
        ratio.unwrap_or_default(),
        grouped(run.records_per_second),
        if run.engine.is_in_memory() { String::new() } else { format!("{} MiB", run.peak_memory_bytes >> 20) },
        latency.unwrap_or_default(),
    ];
    format!("| {} |\n", cells.join(" | "))
}

/// A line on the first engine's figure over the second's, or nothing if no workload has both.
fn ratios(
    results: &Results,
    title: &str,
    engines: [Engine; 2],
    is_worse: fn(&f64, &f64) -> bool,
    figure: fn(&Run) -> Option<f64>,
) -> String {
    let all: Vec<_> = results
        .pairs(engines)
        .filter(|(ours, _)| Workload::named(&ours.workload).is_ok_and(|workload| workload.is_averaged))
        .filter_map(|(ours, theirs)| Some((figure(ours)? / figure(theirs)?, &ours.workload)))
        .collect();
    let Some((worst, workload)) = all.iter().reduce(|worst, one| if is_worse(&one.0, &worst.0) { one } else { worst })
    else {
        return String::new();
    };
    let mean = (all.iter().map(|(ratio, _)| ratio.ln()).sum::<f64>() / all.len() as f64).exp();
    format!("| {title} | {} | {mean:.2} | {worst:.2}, on {workload} | {} |\n", engines[1].name(), all.len())
}

/// To the nearest hundred, with commas.
fn grouped(rate: f64) -> String {
    let mut digits = format!("{:.0}", (rate / 100.0).round() * 100.0);
    (1..digits.len()).rev().skip(2).step_by(3).for_each(|at| digits.insert(at, ','));
    digits
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::Sample;

    #[test]
    fn means_are_of_the_averaged_workloads_and_name_the_worst() {
        let run = |workload, engine, times: &[f64], peak_memory_bytes| {
            let sample = |&seconds| Sample { records: 8_000_000, cpu_seconds: seconds, seconds, peak_memory_bytes };
            Run::new(workload, engine, times.iter().map(sample).collect())
        };
        let runs = vec![
            run("q0", Engine::Freshet, &[4.0, 0.5, 1.0], 100),
            run("q0", Engine::KafkaStreams, &[8.0], 100),
            run("q4", Engine::Freshet, &[1.0], 100),
            run("q4", Engine::KafkaStreams, &[2.0], 400),
            run("fan-out", Engine::Freshet, &[1.0], 100),
            run("fan-out", Engine::KafkaStreams, &[30.0], 900),
        ];
        let text = markdown(&Results { runs, failures: Vec::new() });
        assert!(text.contains("| q0 | freshet | 8,000,000 | 2,000,000 to 16,000,000 |"), "{text}");
        assert!(text.contains("| Records per CPU-second | kafka-streams | 4.00 | 2.00, on q4 | 2 |"), "{text}");
        assert!(text.contains("| Peak memory | kafka-streams | 0.50 | 1.00, on q0 | 2 |"), "{text}");
    }
}
