//! From the paths that the user names to the runs in them.

use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use crate::case::Case;
use crate::{Test, script};

pub(crate) struct Run {
    pub file: PathBuf,
    pub name: String,
    pub variant: String,
    pub test: Box<dyn Test>,
}

/// The runs, and an error for each file that cannot be read.
pub(crate) fn find_runs(paths: &[PathBuf]) -> (Vec<Run>, Vec<String>) {
    let (mut runs, mut errors) = (Vec::new(), Vec::new());
    for path in paths {
        let found_before = runs.len() + errors.len();
        visit(path, &mut runs, &mut errors);
        if runs.len() + errors.len() == found_before {
            errors.push(format!("{} holds no tests", path.display()));
        }
    }
    (runs, errors)
}

fn visit(path: &Path, runs: &mut Vec<Run>, errors: &mut Vec<String>) {
    let found = if path.join("statements.sql").is_file() {
        three_files(path)
    } else if path.is_dir() {
        let is_test = |path: &PathBuf| {
            path.is_dir() || path.extension().is_some_and(|ending| ending == "json" || ending == "sql")
        };
        list(path)
            .map(|entries| entries.into_iter().filter(is_test).for_each(|entry| visit(&entry, runs, errors)))
            .map(|()| Vec::new())
    } else if path.extension().is_some_and(|ending| ending == "sql") {
        read_text(path).map(|text| script::runs(path, &text))
    } else {
        cases(path)
    };
    match found {
        Ok(found) => runs.extend(found),
        Err(error) => errors.push(format!("{}: {error}", path.display())),
    }
}

fn list(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let entries = std::fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = entries.map_err(|error| error.to_string())?;
    entries.sort();
    Ok(entries)
}

pub(crate) fn read_text(path: &Path) -> Result<String, String> {
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string())?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn read_json(path: &Path) -> Result<Json, String> {
    serde_json::from_str(&read_text(path)?).map_err(|error| error.to_string())
}

fn cases(file: &Path) -> Result<Vec<Run>, String> {
    let json = read_json(file)?;
    let mut runs = Vec::new();
    let cases = json["tests"].as_array().ok_or("it has no \"tests\" list")?;
    let checks_replies = |case: &Json| case.get("responses").or(case.get("expectedError")).is_some();
    let is_over_http = cases.iter().any(checks_replies);
    for case in cases {
        let name = case["name"].as_str().ok_or("a test has no name")?;
        for format in variants(&case["format"]) {
            for config in variants(&case["config"]) {
                let mut case = case.clone();
                format.iter().for_each(|format| replace(&mut case, "{FORMAT}", format));
                config.iter().for_each(|config| replace(&mut case, "{CONFIG}", config));
                let mut test: Case =
                    serde_json::from_str(&case.to_string()).map_err(|error| format!("test \"{name}\": {error}"))?;
                test.is_over_http = is_over_http;
                let variant = format.iter().chain(&config).map(String::as_str).collect::<Vec<_>>().join(" ");
                runs.push(Run { file: file.to_owned(), name: name.to_owned(), variant, test: Box::new(test) });
            }
        }
    }
    Ok(runs)
}

/// One `None` when there is no list.
fn variants(list: &Json) -> Vec<Option<String>> {
    let listed = list.as_array().filter(|list| !list.is_empty());
    listed.map_or(vec![None], |list| list.iter().map(|variant| Some(crate::record_bytes::text_of(variant))).collect())
}

fn replace(json: &mut Json, placeholder: &str, replacement: &str) {
    match json {
        Json::String(text) => *text = text.replace(placeholder, replacement),
        Json::Array(items) => items.iter_mut().for_each(|item| replace(item, placeholder, replacement)),
        Json::Object(fields) => fields.values_mut().for_each(|field| replace(field, placeholder, replacement)),
        _ => {}
    }
}

/// A folder as `ksql-test-runner` takes it. `input.json` may be absent, when the statements insert.
fn three_files(folder: &Path) -> Result<Vec<Run>, String> {
    let part = |name: &str| read_json(&folder.join(name)).map_err(|error| format!("{name}: {error}"));
    let mut case = part("output.json")?;
    let fields = case.as_object_mut().ok_or("output.json is not an object")?;
    if folder.join("input.json").exists() {
        fields.insert("inputs".to_owned(), part("input.json")?["inputs"].take());
    }
    fields.insert("statements".to_owned(), vec![read_text(&folder.join("statements.sql"))?].into());
    let test: Case = serde_json::from_str(&case.to_string()).map_err(|error| error.to_string())?;
    let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Ok(vec![Run { file: folder.to_owned(), name, variant: String::new(), test: Box::new(test) }])
}
