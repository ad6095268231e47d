//! What Tab offers. The parser says which keywords may come next, and the words before the cursor which names.

use freshet_sql::with_properties::{DECLARED, DERIVED, SHARED};
use freshet_sql::{Ident, Word, WordKind, words};
use serde_json::Value;

use super::catalog::{Catalog, Listing};
use super::keywords::KEYWORDS;
use crate::reply::items;
use crate::script::{Step, steps};
use crate::{command, escape};

const PSEUDO_COLUMNS: [&str; 5] = ["ROWTIME", "ROWPARTITION", "ROWOFFSET", "WINDOWSTART", "WINDOWEND"];
const FORMATS: [&str; 10] = [
    "AVRO",
    "DEBEZIUM_AVRO",
    "DEBEZIUM_JSON",
    "DELIMITED",
    "JSON",
    "JSON_SR",
    "KAFKA",
    "NONE",
    "PROTOBUF",
    "PROTOBUF_NOSR",
];
#[rustfmt::skip]
const TYPES: [&str; 13] = [
    "ARRAY", "BIGINT", "BOOLEAN", "BYTES", "DATE", "DECIMAL", "DOUBLE", "INT", "MAP", "STRING", "STRUCT", "TIME", "TIMESTAMP",
];

/// The statement that the cursor is in.
struct Place<'a> {
    /// Its text up to the word being typed.
    start: &'a str,
    /// The words of `start`.
    before: Vec<Word<'a>>,
    /// Those after the cursor too, since `FROM` comes after the columns.
    all: Vec<Word<'a>>,
    catalog: &'a dyn Catalog,
}

/// Where the word before `cursor` starts, and what it may become.
pub(super) fn complete(text: &str, cursor: usize, catalog: &dyn Catalog) -> (usize, Vec<String>) {
    let last = words(&text[..cursor]).last();
    if last.is_some_and(|word| word.kind == WordKind::Comment && (word.is_open || word.text.starts_with("--"))) {
        return (cursor, Vec::new());
    }
    let typed = last.filter(|word| word.kind == WordKind::Bare || word.is_open).map_or("", |word| word.text);
    let at = cursor - typed.len();
    let first = match steps(&text[..at]).last() {
        Some(Step::Statement(span)) if !freshet_sql::is_complete(&text[span.range()]) => span.start,
        Some(Step::Command(span)) if !text[span.start..at].contains([';', '\n']) => span.start,
        _ => at,
    };
    let significant = |text| words(text).filter(Word::is_significant);
    let before: Vec<Word> = significant(&text[first..at]).collect();
    let all = before.iter().copied().chain(significant(&text[cursor..]).take_while(|word| !word.is(";"))).collect();
    let place = Place { start: &text[first..at], before, all, catalog };

    let mut found = match typed.chars().next() {
        Some('\'') => place.texts(&typed[1..].replace("''", "'")),
        Some(quote @ ('`' | '"')) => {
            let names = place.names().into_iter().map(|name| quoted(quote, &name));
            names.filter(|name| starts_like(name, typed)).collect()
        }
        _ => place.bare_words(typed),
    };
    found.retain(|candidate| !candidate.contains(escape::is_unsafe));
    found.sort();
    found.dedup();
    (at, found)
}

impl Place<'_> {
    /// Whether the word that is `back` before the one being typed, counted from 1, is one of `spellings`.
    fn follows(&self, back: usize, spellings: &[&str]) -> bool {
        self.before.iter().nth_back(back - 1).is_some_and(|word| spellings.iter().any(|spelling| word.is(spelling)))
    }

    fn listed(&self, listing: Listing, field: &str) -> Vec<String> {
        names_of(self.catalog.list(listing).iter(), field)
    }

    fn bare_words(&self, typed: &str) -> Vec<String> {
        let names = self.names().into_iter().filter(|name| starts_like(name, typed));
        let mut found: Vec<String> = names.map(|name| Ident::new(name).to_string()).collect();
        found.extend(self.keywords().into_iter().filter(|word| starts_like(word, typed)));
        if found.is_empty() && !typed.is_empty() && !self.follows(1, &[".", "->"]) {
            found.extend(KEYWORDS.iter().filter(|word| starts_like(word, typed)).map(|word| word.to_string()));
        }
        // Quotes keep a name's case, and elsewhere the user's own is kept.
        if typed.contains(char::is_lowercase) {
            found.iter_mut().filter(|word| !word.starts_with('`')).for_each(|word| word.make_ascii_lowercase());
        }
        found
    }

    /// Words that never take quotes.
    fn keywords(&self) -> Vec<String> {
        let is_keyword = |word: &&str| word.starts_with(|c: char| c.is_ascii_uppercase());
        let mut found: Vec<&str> = self.expected().into_iter().flatten().filter(is_keyword).collect();
        match self.before[..] {
            [] => found.extend(command::NAMES),
            [command] if command.is("OUTPUT") => found.extend(["CSV", "JSON", "TABULAR"]),
            [command] if command.is("SPOOL") => found.push("OFF"),
            // The parser takes a lone EMIT for an alias.
            _ if self.follows(1, &["EMIT"]) => found = vec!["CHANGES", "FINAL"],
            _ if self.expected().is_some_and(|expected| expected.contains(&"a type")) => found.extend(TYPES),
            _ if self.is_in_with() => found.extend([&SHARED[..], &DECLARED, &DERIVED].concat()),
            _ => {}
        }
        let mut found: Vec<String> = found.into_iter().map(String::from).collect();
        if self.follows(1, &["FUNCTION"]) {
            found.extend(self.listed(Listing::Functions, "name"));
        } else if self.wants_value() {
            found.extend(self.listed(Listing::Functions, "name").into_iter().map(|name| name + "("));
            found.extend(PSEUDO_COLUMNS.into_iter().chain(["CASE", "CAST(", "NOT", "NULL"]).map(String::from));
        }
        found
    }

    fn expected(&self) -> Option<Vec<&'static str>> {
        freshet_sql::expected_after(self.start)
    }

    /// In the parentheses of `WITH (...)`, before a property.
    fn is_in_with(&self) -> bool {
        let opening = self.before.iter().rposition(|word| word.is("(") || word.is(")"));
        self.follows(1, &["(", ","])
            && opening.is_some_and(|at| at > 0 && self.before[at].is("(") && self.before[at - 1].is("WITH"))
    }

    /// A statement that does not parse so far, as one with a `${variable}`, may want one anywhere.
    fn wants_value(&self) -> bool {
        let is_command = command::name(self.start).is_some();
        let is_wanted = self.expected().is_none_or(|expected| expected.contains(&"an expression"));
        is_wanted && !is_command && !self.follows(1, &[".", "->", "FROM", "JOIN"]) && !self.is_in_with()
    }

    fn names(&self) -> Vec<String> {
        let is_create = self.before.first().is_some_and(|word| word.is("CREATE"));
        let is_insert = self.before.first().is_some_and(|word| word.is("INSERT"));
        if self.follows(1, &["FROM", "JOIN", "INTO", "DESCRIBE"]) && !self.before[0].is("PRINT") {
            self.listed(Listing::Sources, "name")
        } else if self.follows(1, &["STREAM", "TABLE", "EXISTS"]) && !is_create {
            let sources = self.catalog.list(Listing::Sources);
            let is_of_kind = |source: &&Value| {
                self.before.iter().any(|word| source["type"].as_str().is_some_and(|kind| word.is(kind)))
            };
            names_of(sources.iter().filter(is_of_kind), "name")
        } else if self.follows(1, &["TERMINATE", "PAUSE", "RESUME", "EXPLAIN"]) {
            self.listed(Listing::Queries, "id")
        } else if self.follows(1, &["."]) {
            let qualifier = self.before.iter().nth_back(1).and_then(Word::name);
            names_of(self.columns(qualifier.as_deref()).iter(), "name")
        } else if self.follows(1, &["->"]) {
            let parent = self.before.iter().nth_back(1).and_then(Word::name).unwrap_or_default();
            let mut found = Vec::new();
            self.columns(None).iter().for_each(|column| struct_fields(column, &parent, &mut found));
            found
        } else if self.wants_value() || (is_insert && self.follows(1, &["(", ","])) {
            names_of(self.columns(None).iter(), "name")
        } else {
            Vec::new()
        }
    }

    /// Of the sources that the statement names, or of all while it names none.
    fn columns(&self, qualifier: Option<&str>) -> Vec<Value> {
        let sources = self.catalog.list(Listing::Sources);
        let name_at = |index: usize| self.all.get(index).and_then(Word::name);
        let mut named = Vec::new();
        for (index, word) in self.all.iter().enumerate() {
            let Some(name) = name_at(index + 1).filter(|_| ["FROM", "JOIN", "INTO"].iter().any(|key| word.is(key)))
            else {
                continue;
            };
            let alias = name_at(index + 2).and_then(|next| if next == "AS" { name_at(index + 3) } else { Some(next) });
            if qualifier.is_none_or(|qualifier| qualifier == name || Some(qualifier) == alias.as_deref()) {
                named.extend(sources.iter().filter(|source| source["name"] == *name));
            }
        }
        if named.is_empty() {
            named.extend(sources.iter().filter(|source| qualifier.is_none_or(|qualifier| source["name"] == qualifier)));
        }
        named.into_iter().flat_map(|source| items(&source["fields"])).cloned().collect()
    }

    /// In quotes. `typed` is what the open quote holds so far.
    fn texts(&self, typed: &str) -> Vec<String> {
        let assigned = |names: &[&str]| self.follows(1, &["="]) && self.follows(2, names);
        let found = if self.follows(1, &["SCRIPT", "SPOOL"]) {
            paths(typed)
        } else if self.follows(1, &["SET", "UNSET"]) {
            let names = self.listed(Listing::Properties, "name");
            let short = names.iter().filter_map(|name| name.strip_prefix("ksql.streams.")).map(String::from);
            short.chain(names.iter().cloned()).collect()
        } else if self.follows(1, &["PRINT", "TOPIC"]) || assigned(&["KAFKA_TOPIC"]) {
            self.listed(Listing::Topics, "name")
        } else if assigned(&["FORMAT", "KEY_FORMAT", "VALUE_FORMAT"]) {
            FORMATS.map(String::from).into()
        } else {
            Vec::new()
        };
        let literal = |text: String| {
            let mut literal = quoted('\'', &text);
            // A folder's path goes on.
            literal.truncate(literal.len() - usize::from(text.ends_with('/')));
            literal
        };
        found.into_iter().filter(|text| starts_like(text, typed)).map(literal).collect()
    }
}

fn names_of<'a>(objects: impl Iterator<Item = &'a Value>, field: &str) -> Vec<String> {
    objects.filter_map(|object| object[field].as_str()).map(String::from).collect()
}

/// The fields of each struct called `parent`, at any depth of `field`.
fn struct_fields(field: &Value, parent: &str, found: &mut Vec<String>) {
    let children = items(&field["schema"]["fields"]);
    if field["name"] == parent {
        found.extend(names_of(children.iter(), "name"));
    }
    children.iter().for_each(|child| struct_fields(child, parent, found));
}

fn paths(typed: &str) -> Vec<String> {
    let (folder, start) = typed.split_at(typed.rfind('/').map_or(0, |at| at + 1));
    let entries = std::fs::read_dir(if folder.is_empty() { "." } else { folder }).into_iter().flatten().flatten();
    let path = |entry: std::fs::DirEntry| {
        let name = entry.file_name().into_string().ok().filter(|name| name.starts_with(start))?;
        Some(format!("{folder}{name}{}", if entry.path().is_dir() { "/" } else { "" }))
    };
    entries.filter_map(path).collect()
}

fn quoted(quote: char, text: &str) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &format!("{quote}{quote}")))
}

fn starts_like(text: &str, typed: &str) -> bool {
    text.to_uppercase().starts_with(&typed.to_uppercase())
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use serde_json::json;

    use super::*;

    struct Shop;

    impl Catalog for Shop {
        fn list(&self, listing: Listing) -> Rc<[Value]> {
            let address = json!({"name": "ADDRESS", "schema": {"fields": [{"name": "CITY"}]}});
            let listed = match listing {
                Listing::Sources => json!([
                    {"name": "ORDERS", "type": "STREAM", "fields": [{"name": "AMOUNT"}, {"name": "unit price"}]},
                    {"name": "OWNERS", "type": "TABLE", "fields": [address, {"name": "A\u{1b}"}]},
                ]),
                Listing::Functions => json!([{"name": "ABS"}, {"name": "UCASE"}]),
                Listing::Queries => json!([{"id": "CSAS_BIG_1"}]),
                Listing::Topics => json!([{"name": "orders"}]),
                Listing::Properties => json!([{"name": "ksql.streams.auto.offset.reset"}]),
            };
            items(&listed).into()
        }
    }

    #[test]
    fn the_place_decides_what_is_offered() {
        // `^` is the cursor.
        let cases = [
            ("sel^", "select"),
            ("help\nSHOW STREAMS; SP^", "SPOOL"),
            ("output j^", "json"),
            ("SHOW S^", "SINK|SOURCE|STREAMS"),
            ("SELECT * FROM O^", "ORDERS|OWNERS"),
            ("drop table if exists o^", "owners"),
            ("SELECT A^ FROM orders;", "ABS(|AMOUNT"),
            ("SELECT A^; SELECT 1 FROM orders;", "ABS(|ADDRESS|AMOUNT"),
            ("select * from orders\nwhere un^", "`unit price`"),
            ("select `u^ from orders", "`unit price`"),
            ("SELECT w.^ FROM orders o JOIN owners AS w", "ADDRESS"),
            ("SELECT address->^ FROM owners", "CITY"),
            ("SELECT * FROM orders EMIT C^", "CHANGES"),
            ("SELECT * FROM orders GR^", "GROUP BY"),
            ("SELECT * FROM orders WHERE amount BET^", "BETWEEN"),
            ("INSERT INTO orders (AM^", "AMOUNT"),
            ("describe function u^", "ucase"),
            ("TERMINATE C^", "CSAS_BIG_1"),
            ("SET 'au^", "'auto.offset.reset'"),
            ("CREATE STREAM s WITH (KA^", "KAFKA_TOPIC"),
            ("CREATE STREAM s WITH (DEAD^", "DEAD_LETTER_TOPIC"),
            ("CREATE TABLE t WITH (STATE^", "STATE_TTL"),
            ("CREATE STREAM s WITH (KAFKA_TOPIC='^", "'orders'"),
            ("CREATE STREAM s (id ST^", "STRING|STRUCT"),
            ("RUN SCRIPT 'sr^", "'src/"),
            ("RUN SCRIPT 'src/li^", "'src/lib.rs'"),
            ("SELECT 'A^", ""),
            ("-- sel^", ""),
        ];
        let offered = |case: &str| complete(&case.replace('^', ""), case.find('^').unwrap(), &Shop).1.join("|");
        let wrong = cases.map(|(case, expected)| (case, expected, offered(case)));
        let wrong: Vec<_> = wrong.iter().filter(|(_, expected, found)| expected != found).collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }

    #[test]
    fn any_cursor_in_any_text_has_a_word_that_ends_at_it() {
        let text = "spool 'å''\n;. -> \"\" `a``é`.(WITH (, = /* ` */ FROM ’ JOIN -- x\n`";
        let boundaries = || text.char_indices().map(|(at, _)| at).chain([text.len()]);
        for (first, cursor) in boundaries().flat_map(|first| boundaries().map(move |cursor| (first, cursor))) {
            if let Some(cursor) = cursor.checked_sub(first) {
                assert!(text[first..].get(complete(&text[first..], cursor, &Shop).0..cursor).is_some());
            }
        }
    }
}
