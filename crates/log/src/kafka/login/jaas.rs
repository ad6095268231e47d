//! A `sasl.jaas.config`: a login module's class, a flag, and options.

use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct Jaas<'a> {
    /// Without its package.
    pub module: &'a str,
    pub options: BTreeMap<&'a str, String>,
}

impl<'a> Jaas<'a> {
    /// Values may be in either kind of quotes, or in none.
    pub fn parse(mut entry: &'a str) -> Jaas<'a> {
        let class = entry.split_whitespace().next().unwrap_or_default();
        let mut jaas = Jaas { module: class.rsplit('.').next().unwrap_or_default(), options: BTreeMap::new() };
        while let Some((before, after)) = entry.split_once('=') {
            let mut characters = after.trim_start().chars();
            let quote = characters.clone().next().filter(|first| matches!(first, '"' | '\''));
            if quote.is_some() {
                characters.next();
            }
            let is_end = |c: char| quote.map_or(c == ';' || c.is_whitespace(), |quote| c == quote);
            let mut value = String::new();
            while let Some(character) = characters.next().filter(|&character| !is_end(character)) {
                match character {
                    '\\' => value.extend(characters.next()),
                    _ => value.push(character),
                }
            }
            jaas.options.insert(before.split_whitespace().last().unwrap_or_default(), value);
            entry = characters.as_str();
        }
        jaas
    }

    pub fn optional(&self, name: &str) -> Option<String> {
        self.options.get(name).cloned()
    }

    pub fn required(&self, name: &str) -> Result<String, String> {
        self.optional(name).ok_or_else(|| format!("sasl.jaas.config has no {name}=\"...\""))
    }
}
