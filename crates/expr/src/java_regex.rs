//! Java's regular expressions, translated for `fancy-regex`, and Java's rules for stepping through matches.

use std::ops::Range;

use fancy_regex::{Regex, RegexBuilder};

use crate::error::{Eval, EvalError};
use crate::registry::Prepare;

const BACKTRACK_LIMIT: usize = 1_000_000;

pub(crate) struct JavaRegex(Regex);

impl Prepare for JavaRegex {
    fn prepare(pattern: &str) -> Eval<JavaRegex> {
        let built = RegexBuilder::new(&translate(pattern)).backtrack_limit(BACKTRACK_LIMIT).build();
        built
            .map(JavaRegex)
            .map_err(|error| EvalError::invalid(pattern, format_args!("a regular expression ({error})")))
    }
}

impl JavaRegex {
    /// Includes group 0, the whole match.
    pub fn group_count(&self) -> usize {
        self.0.captures_len()
    }

    pub fn group_named(&self, name: &str) -> Option<usize> {
        self.0.capture_names().position(|known| known == Some(name))
    }

    /// Unlike Rust, Java finds an empty match directly after another match.
    pub fn matches(&self, text: &str) -> impl Iterator<Item = Eval<Range<usize>>> {
        let mut from = 0;
        std::iter::from_fn(move || {
            if from > text.len() {
                return None;
            }
            let found = self.0.find_from_pos(text, from).map_err(failed).transpose()?.map(|found| found.range());
            from = match &found {
                Ok(range) if range.is_empty() => range.end + text[range.end..].chars().next().map_or(1, char::len_utf8),
                Ok(range) => range.end,
                Err(_) => usize::MAX,
            };
            Some(found)
        })
    }

    /// Looks up the groups of one of the [`matches`](Self::matches).
    pub fn groups<'t>(&self, text: &'t str, found: &Range<usize>) -> Eval<impl Fn(usize) -> Option<&'t str>> {
        let captures = self.0.captures_from_pos(text, found.start).map_err(failed)?;
        Ok(move |group| Some(&text[captures.as_ref()?.get(group)?.range()]))
    }
}

fn failed(error: fancy_regex::Error) -> EvalError {
    EvalError::new(format!("the regular expression gave up: {error}"))
}

/// Flags are taken to hold from where they are set to the end of the pattern.
#[derive(Default)]
struct Flags {
    dot_matches_all: bool,
    multi_line: bool,
    unicode_classes: bool,
}

fn translate(pattern: &str) -> String {
    let (mut out, mut flags, mut class_depth) = (String::new(), Flags::default(), 0);
    let mut rest = pattern;
    while let Some(c) = take_char(&mut rest) {
        match c {
            '\\' => translate_escape(&mut rest, &flags, &mut out),
            '[' => {
                class_depth += 1;
                out.push('[');
                for (first, translated) in [('^', "^"), (']', r"\]")] {
                    if let Some(after) = rest.strip_prefix(first) {
                        out.push_str(translated);
                        rest = after;
                    }
                }
            }
            ']' if class_depth > 0 => {
                class_depth -= 1;
                out.push(']');
            }
            // Within a class, Rust reads `~~` and `[:` as operators.
            '~' | ':' if class_depth > 0 => push_literal(c, &mut out),
            _ if class_depth > 0 => out.push(c),
            '(' if rest.starts_with('?') => translate_flags(&mut rest, &mut flags, &mut out),
            '.' if !flags.dot_matches_all => out.push_str(r"[^\n\r\x{85}\x{2028}\x{2029}]"),
            '$' if !flags.multi_line => out.push_str(END_BEFORE_NEWLINE),
            _ => out.push(c),
        }
    }
    out
}

const END_BEFORE_NEWLINE: &str = r"(?=(?:\r\n|\n|\r)?\z)";

fn take_char(text: &mut &str) -> Option<char> {
    let c = text.chars().next()?;
    *text = &text[c.len_utf8()..];
    Some(c)
}

fn push_literal(c: char, out: &mut String) {
    out.push_str(&format!(r"\x{{{:X}}}", u32::from(c)));
}

/// After the `(` of `(?`. Java's `u`, `U` and `d` mean other things in Rust, or nothing.
fn translate_flags(rest: &mut &str, flags: &mut Flags, out: &mut String) {
    let length = rest[1..].find(|c| !"idmsuxU-".contains(c)).unwrap_or(0);
    let (letters, after) = rest[1..].split_at(length);
    let (set, cleared) = letters.split_once('-').unwrap_or((letters, ""));
    for (letter, flag) in
        [('s', &mut flags.dot_matches_all), ('m', &mut flags.multi_line), ('U', &mut flags.unicode_classes)]
    {
        *flag = (*flag || set.contains(letter)) && !cleared.contains(letter);
    }
    let kept = letters.replace(['d', 'u', 'U'], "");
    let kept = kept.trim_end_matches('-');
    *rest = match after.strip_prefix(')') {
        Some(after) if kept.is_empty() => after,
        _ => {
            out.push_str("(?");
            out.push_str(kept);
            after
        }
    };
}

fn translate_escape(rest: &mut &str, flags: &Flags, out: &mut String) {
    let Some(c) = take_char(rest) else { return out.push('\\') };
    let class = |members: &str| format!("[{}{members}]", if c.is_ascii_uppercase() { "^" } else { "" });
    match c {
        'd' | 'D' if !flags.unicode_classes => out.push_str(&class("0-9")),
        'w' | 'W' if !flags.unicode_classes => out.push_str(&class("0-9A-Za-z_")),
        's' | 'S' if !flags.unicode_classes => out.push_str(&class(r"\x20\t-\r")),
        'h' | 'H' => out.push_str(&class(r"\t\p{Zs}\x{180E}")),
        'v' | 'V' => out.push_str(&class(r"\n-\r\x{85}\x{2028}\x{2029}")),
        'R' => out.push_str(r"(?:\r\n|[\n-\r\x{85}\x{2028}\x{2029}])"),
        'Z' => out.push_str(END_BEFORE_NEWLINE),
        'Q' => {
            let (quoted, after) = rest.split_once(r"\E").unwrap_or((rest, ""));
            quoted.chars().for_each(|c| push_literal(c, out));
            *rest = after;
        }
        'c' => take_char(rest).into_iter().for_each(|control| push_literal(char::from(control as u8 ^ 64), out)),
        '0' => {
            let most = if rest.starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
            let (digits, after) =
                rest.split_at(rest.bytes().take(most).take_while(|byte| (b'0'..b'8').contains(byte)).count());
            push_literal(u8::from_str_radix(digits, 8).unwrap_or(0).into(), out);
            *rest = after;
        }
        'p' | 'P' if rest.starts_with('{') && rest.contains('}') => {
            let (name, after) = rest[1..].split_once('}').unwrap_or_default();
            out.push_str(&class(&property(name)));
            *rest = after;
        }
        _ if c.is_ascii_alphanumeric() => out.extend(['\\', c]),
        _ => push_literal(c, out),
    }
}

fn property(name: &str) -> String {
    match name {
        "Lower" | "Upper" | "ASCII" | "Alpha" | "Digit" | "Alnum" | "Punct" | "Graph" | "Print" | "Blank" | "Cntrl"
        | "XDigit" | "Space" => format!("[:{}:]", name.to_lowercase()),
        _ => format!(r"\p{{{}}}", ["Is", "java"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name)),
    }
}
