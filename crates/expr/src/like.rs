//! `LIKE` patterns.

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Char(char),
    /// `_`
    AnyOne,
    /// `%`
    AnyRun,
}

fn take_part(pattern: &mut std::str::Chars, escape: Option<char>) -> Option<Part> {
    Some(match pattern.next()? {
        c if Some(c) == escape => Part::Char(pattern.next().unwrap_or(c)),
        '_' => Part::AnyOne,
        '%' => Part::AnyRun,
        c => Part::Char(c),
    })
}

/// A mismatch returns only to the last `%`, so the time is at worst the product of the lengths.
pub(crate) fn matches(text: &str, pattern: &str, escape: Option<char>) -> bool {
    let (mut text, mut pattern) = (text.chars(), pattern.chars());
    let mut retry = None;
    loop {
        let part = take_part(&mut pattern, escape);
        if part == Some(Part::AnyRun) {
            retry = Some((text.clone(), pattern.clone()));
            continue;
        }
        match (part, text.next()) {
            (None, None) => return true,
            (Some(part), Some(c)) if part == Part::AnyOne || part == Part::Char(c) => {}
            _ => {
                let Some((retry_text, retry_pattern)) = &mut retry else { return false };
                if retry_text.next().is_none() {
                    return false;
                }
                (text, pattern) = (retry_text.clone(), retry_pattern.clone());
            }
        }
    }
}

/// A constant pattern that is one piece of plain text with `%` only at its ends.
pub(crate) enum PlainPattern {
    Prefix(String),
    Suffix(String),
    Within(Box<memchr::memmem::Finder<'static>>),
}

impl PlainPattern {
    pub fn new(pattern: &str, escape: Option<char>) -> Option<PlainPattern> {
        let plain = pattern.trim_matches('%');
        if plain.contains(['%', '_']) || escape.is_some_and(|escape| pattern.contains(escape)) {
            return None;
        }
        match (pattern.starts_with('%'), pattern.ends_with('%')) {
            (false, false) => None,
            (false, true) => Some(PlainPattern::Prefix(plain.to_owned())),
            (true, false) => Some(PlainPattern::Suffix(plain.to_owned())),
            (true, true) => Some(PlainPattern::Within(Box::new(memchr::memmem::Finder::new(plain).into_owned()))),
        }
    }

    pub fn matches(&self, text: &str) -> bool {
        match self {
            PlainPattern::Prefix(prefix) => text.starts_with(prefix),
            PlainPattern::Suffix(suffix) => text.ends_with(suffix),
            PlainPattern::Within(finder) => finder.find(text.as_bytes()).is_some(),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn both_matchers_agree_with_a_regular_expression() {
        for seed in 0..1_000 {
            let mut rng = StdRng::seed_from_u64(seed);
            let mut word = |letters: &[char]| -> String {
                (0..rng.random_range(0..6)).map(|_| *letters.choose(&mut rng).unwrap()).collect()
            };
            let (text, pattern) = (word(&['a', 'é']), word(&['a', 'é', '%', '%', '_']));
            let regex = format!("^{}$", pattern.replace('%', ".*").replace('_', "."));
            let expected = fancy_regex::Regex::new(&regex).unwrap().is_match(&text).unwrap();
            assert_eq!(matches(&text, &pattern, None), expected, "seed {seed}");
            assert!(
                PlainPattern::new(&pattern, None).is_none_or(|plain| plain.matches(&text) == expected),
                "seed {seed}"
            );
        }
    }
}
