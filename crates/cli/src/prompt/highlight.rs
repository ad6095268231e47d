//! Colours for the line being typed.

use freshet_sql::{Word, WordKind, words};

use super::keywords::KEYWORDS;
use crate::page::Style;
use crate::{command, escape};

/// `earlier` holds the lines before this one, where a quote or a comment may have begun.
pub(super) fn highlight(earlier: &str, line: &str) -> String {
    let (whole, mut out) = (format!("{earlier}{line}"), String::new());
    let words: Vec<_> = words(&whole).collect();
    for (index, word) in words.iter().enumerate().filter(|(_, word)| word.start + word.text.len() > earlier.len()) {
        // A pasted control is dropped from view: an escape would be wider than the editor takes the line to be.
        let is_shown = |c: &char| !escape::is_unsafe(*c) || matches!(c, '\n' | '\t');
        let text: String = word.text[earlier.len().saturating_sub(word.start)..].chars().filter(is_shown).collect();
        style(word, words.get(index + 1)).paint(&text, &mut out);
    }
    out
}

fn style(word: &Word, next: Option<&Word>) -> Style {
    match word.kind {
        WordKind::Text => Style::Text,
        WordKind::Comment => Style::Faint,
        WordKind::Bare if word.text.bytes().all(|byte| byte.is_ascii_digit()) => Style::Number,
        WordKind::Bare if KEYWORDS.iter().any(|keyword| word.is(keyword)) => Style::Keyword,
        WordKind::Bare if word.start == 0 && command::name(word.text).is_some() => Style::Keyword,
        WordKind::Bare if next.is_some_and(|next| next.is("(")) => Style::Function,
        _ => Style::Plain,
    }
}

#[cfg(test)]
mod tests {
    fn marked(earlier: &str, line: &str) -> String {
        super::highlight(earlier, line).replace("\x1b[0m", ">").replace("\x1b[", "<")
    }

    #[test]
    fn each_kind_of_word_has_its_colour() {
        let expected = "<1;34mselect> <36mlen>(<32m'it''s from'>), `from`, å1 + <35m2> <2m-- from>";
        assert_eq!(marked("", "select len('it''s from'), `from`, å1 + 2 -- from"), expected);
    }

    #[test]
    fn a_quote_goes_on_from_an_earlier_line() {
        assert_eq!(marked("SELECT 'å\n", "from\u{1b}' from"), "<32mfrom'> <1;34mfrom>");
    }
}
