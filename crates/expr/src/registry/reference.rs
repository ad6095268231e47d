//! Writes `docs/functions.md`.

use std::collections::BTreeMap;

use super::{FunctionInfo, FunctionKind, functions};

const INTRODUCTION: &str = "\
# Functions

<!-- Generated from crates/expr. To rewrite it: UPDATE_DOCS=1 cargo test -p freshet-expr -->

These are ksqlDB's functions. `SHOW FUNCTIONS` and `DESCRIBE FUNCTION name` give the same at the prompt.

| In a signature | Means |
|---|---|
| `T`, `U`, `K`, `V`, `S` | Any type, the same one throughout. Numbers of different types widen to a common one |
| `P` | Like `T`, but not an array, a map or a struct |
| `ANY` | Any type, whatever the other arguments are |
| `UNIT` | `MILLISECONDS`, `SECONDS`, `MINUTES`, `HOURS` or `DAYS`, without quotes |
| `...` | One or more arguments |
| `= value` | The argument may be left out |

- A NULL argument gives NULL, unless the description says otherwise.
- A call that fails on a row gives NULL, and a filter that fails drops the row. An argument, array element, map entry or
  struct field that fails is NULL, so `IFNULL(PARSE_DATE(...), ...)` gives its fallback.
- Positions count Unicode characters, from 1.
- Regular expressions and time patterns are Java's, with English names. A match gives up after a million backtracking
  steps. A date or a timestamp outside the years 1 to 9999 fails.
- A call whose result would be larger than 16 MB fails.
";

/// The reference of all functions, as Markdown.
pub fn reference_page() -> String {
    let mut categories: BTreeMap<String, Vec<&FunctionInfo>> = BTreeMap::new();
    for function in functions() {
        categories.entry(heading(function.category)).or_default().push(function);
    }
    let mut page = format!("{INTRODUCTION}\n| Category | Functions |\n|---|---|\n");
    for (category, functions) in &categories {
        let links: Vec<_> =
            functions.iter().map(|info| format!("[{}](#{})", info.name, info.name.to_lowercase())).collect();
        page += &format!("| {category} | {} |\n", links.join(", "));
    }
    for (category, functions) in &categories {
        page += &format!("\n## {category}\n");
        page.extend(functions.iter().map(|function| section(function)));
    }
    page
}

fn heading(category: &str) -> String {
    match category {
        "JSON" | "URL" => format!("{category} functions"),
        "DATE / TIME" => "Date and time functions".to_owned(),
        _ => format!("{}{} functions", &category[..1], category[1..].to_lowercase()),
    }
}

fn section(function: &FunctionInfo) -> String {
    let sources = match (function.kind, function.supports_tables || function.is_tallied) {
        (FunctionKind::Aggregate, true) => " Works on streams and tables.",
        (FunctionKind::Aggregate, false) => " Works on streams only.",
        _ => "",
    };
    let aliases: String = function.aliases().map(|alias| format!(" Also called `{alias}`.")).collect();
    let mut text = format!("\n### {}\n\n{}{aliases}{sources}\n\n```sql\n", function.name, function.description);
    for signature in &function.signatures {
        text += &format!("{} -> {}\n", signature.call_text(function.name), signature.result);
    }
    text += "\n";
    for example in &function.examples {
        let rows = example.rows.map(|rows| format!(", when x is {rows}")).unwrap_or_default();
        let rows_of = if function.kind == FunctionKind::Table { "a row for each of " } else { "" };
        text += &format!("{}  -- {rows_of}{}{rows}\n", example.sql, example.result);
    }
    text + "```\n"
}
