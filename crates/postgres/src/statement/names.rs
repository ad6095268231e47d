//! Finds a name again that a client has seen in lower case, whether it writes that in double quotes or not.

use std::collections::{BTreeMap, HashMap, HashSet};

use freshet_plan::{Catalog, ROWOFFSET, ROWPARTITION, ROWTIME, Source, WINDOWCLOSED, WINDOWEND, WINDOWSTART};
use freshet_sql::{Ident, Word, WordKind};
use freshet_types::{Field, SqlType};

use super::template::{Edit, Replacement};
use super::text::Text;
use crate::columns::shown_name;

/// The one schema, which holds every stream, table and view.
pub(crate) const SCHEMA: &str = "public";

const SYSTEM_COLUMNS: [&str; 6] = [ROWTIME, ROWPARTITION, ROWOFFSET, WINDOWSTART, WINDOWEND, WINDOWCLOSED];
/// Words that a query may have as keywords, though a column may be named so too.
const KEYWORDS: [&str; 14] = [
    "ASC",
    "CHANGES",
    "DESC",
    "EMIT",
    "FINAL",
    "FIRST",
    "LAST",
    "OFFSET",
    "ORDER",
    "OVER",
    "PARTITION",
    "SIZE",
    "UNION",
    "VALUES",
];

/// The names that one statement may mean.
pub(crate) struct Names<'s> {
    text: &'s Text<'s>,
    catalog: &'s Catalog,
    /// The columns of the sources that it mentions, and their fields at any depth.
    fields: HashMap<&'s str, &'s SqlType>,
    /// The columns that the views it mentions give names of their own.
    of_views: HashSet<String>,
    /// What follows an `AS`.
    aliases: HashSet<String>,
}

impl<'s> Names<'s> {
    pub fn new(text: &'s Text<'s>, catalog: &'s Catalog) -> Names<'s> {
        let (mut sources, mut of_views) = (BTreeMap::new(), HashSet::new());
        let (mut mentioned, mut seen) = (relations(&text.words, catalog), HashSet::new());
        while let Some(name) = mentioned.pop() {
            sources.extend(catalog.find_source(&name).map(|source| (&source.name, source)));
            if let Some(view) = catalog.find_view(&name).filter(|_| seen.insert(name)) {
                let words = Text::new(&view.statement, None).words;
                of_views.extend(aliases(&words));
                mentioned.extend(relations(&words, catalog));
            }
        }
        let mut pending: Vec<&Field> = sources.values().flat_map(|one| &one.columns).map(|one| &one.field).collect();
        let (mut fields, mut next) = (HashMap::new(), 0);
        while let Some(&field) = pending.get(next) {
            fields.entry(field.name.as_str()).or_insert(&field.ty);
            pending.extend(fields_within(&field.ty));
            next += 1;
        }
        Names { text, catalog, fields, of_views, aliases: aliases(&text.words).collect() }
    }

    /// The stream, table or view that the word at `at` names, perhaps after its schema, and the position of that name.
    pub fn relation_at(&self, at: usize) -> Option<(String, usize)> {
        let at = if self.is_schema(at) { at + 2 } else { at };
        Some((relation(self.text.words.get(at)?, self.catalog)?, at))
    }

    /// As [`Names::relation_at`], for a stream or a table, with the position of the next word.
    pub fn source_at(&self, at: usize) -> Option<(&'s Source, usize)> {
        let (name, at) = self.relation_at(at)?;
        Some((self.catalog.find_source(&name)?, at + 1))
    }

    /// The type of the column or field that the word at `at` names.
    pub fn type_at(&self, at: usize) -> Option<SqlType> {
        let name = self.name_at(at).filter(|name| !self.of_views.contains(name))?;
        let system = || {
            SYSTEM_COLUMNS
                .contains(&name.as_str())
                .then(|| if name == WINDOWCLOSED { SqlType::Boolean } else { SqlType::BigInt })
        };
        self.fields.get(name.as_str()).copied().cloned().or_else(system)
    }

    /// As the catalog has it, if it is there.
    pub fn name_at(&self, at: usize) -> Option<String> {
        let word = self.text.words.get(at)?;
        let written = word.name()?;
        Some(other_case(word).filter(|other| !self.is_known(&written) && self.is_known(other)).unwrap_or(written))
    }

    /// What makes the statement say each name as the catalog has it. `is_query` if it gives nothing a lasting name.
    pub fn edits(&self, is_query: bool) -> Vec<Edit> {
        let (text, mut edits) = (self.text, Vec::new());
        let mut defines = text.is_any(0, &["CREATE", "ALTER"]);
        for (at, word) in text.words.iter().enumerate() {
            defines &= !word.is("SELECT");
            let mut replace = |span, with: String| edits.push(Edit { span, with: Replacement::Text(with) });
            if self.is_schema(at) {
                replace(freshet_sql::Span::new(word.start, text.words[at + 2].start), " ".to_owned());
                continue;
            }
            let is_unknown = |_: &String| word.name().is_some_and(|written| !self.is_known(&written));
            let Some(other) = other_case(word).filter(is_unknown).filter(|_| !defines) else { continue };
            let is_meant = match word.kind {
                WordKind::Bare => self.is_known(&other) && self.stands_as_name(at),
                _ => is_query || (self.is_known(&other) && !text.is(at.wrapping_sub(1), "AS")),
            };
            if is_meant {
                replace(word.span(), format!("`{}`", other.replace('`', "``")));
            }
        }
        edits
    }

    fn is_known(&self, name: &str) -> bool {
        self.fields.contains_key(name)
            || self.of_views.contains(name)
            || is_relation(name, self.catalog)
            || SYSTEM_COLUMNS.contains(&name)
    }

    fn is_schema(&self, at: usize) -> bool {
        let is_alias = || self.aliases.contains("PUBLIC") || is_relation("PUBLIC", self.catalog);
        self.text.is(at + 1, ".")
            && at + 2 < self.text.words.len()
            && self.text.name_at(at).is_some_and(|name| name == "pg_catalog" || (name == SCHEMA && !is_alias()))
    }

    /// Whether a bare word is neither a keyword, a type, a unit, a function nor an alias.
    fn stands_as_name(&self, at: usize) -> bool {
        let (text, upper, before) = (self.text, self.text.words[at].text.to_uppercase(), at.wrapping_sub(1));
        let follows_value = text
            .words
            .get(before)
            .is_some_and(|word| word.kind == WordKind::Text || word.text.starts_with(|c: char| c.is_ascii_digit()));
        let is_keyword = Ident::new(&upper).to_string().starts_with('`') || KEYWORDS.contains(&upper.as_str());
        let is_call = text.is(at + 1, "(") && !text.is_any(before, &["INTO", "."]);
        let is_type = text.is(before, ":") || text.kind(at + 1) == Some(WordKind::Text);
        let is_unit = follows_value || text.is(at.wrapping_sub(2), "EXTRACT");
        !(is_keyword || is_call || is_type || is_unit || self.aliases.contains(&upper))
    }
}

fn relation(word: &Word, catalog: &Catalog) -> Option<String> {
    word.name().into_iter().chain(other_case(word)).find(|name| is_relation(name, catalog))
}

fn relations(words: &[Word], catalog: &Catalog) -> Vec<String> {
    words.iter().filter_map(|word| relation(word, catalog)).collect()
}

pub(crate) fn is_relation(name: &str, catalog: &Catalog) -> bool {
    catalog.find_source(name).is_some() || catalog.find_view(name).is_some()
}

fn aliases(words: &[Word]) -> impl Iterator<Item = String> {
    words.windows(2).filter(|pair| pair[0].is("AS")).filter_map(|pair| pair[1].name())
}

/// The other name that is shown as Postgres would read `word`. Backticks always mean what they hold.
fn other_case(word: &Word) -> Option<String> {
    let written = word.name().filter(|_| !word.text.starts_with('`'))?;
    let other = match word.kind {
        WordKind::Bare => word.text.to_lowercase(),
        _ => Some(written.to_uppercase()).filter(|upper| shown_name(upper) == written)?,
    };
    (other != written).then_some(other)
}

fn fields_within(ty: &SqlType) -> &[Field] {
    match ty {
        SqlType::Struct(fields) => fields,
        SqlType::Array(inner) | SqlType::Map(_, inner) => fields_within(inner),
        _ => &[],
    }
}
