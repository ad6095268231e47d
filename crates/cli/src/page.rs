//! Lines on their way to the user. All text passes through here, which is what keeps control characters out.

use crate::escape;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Style {
    Plain,
    Title,
    Faint,
    Error,
    Warning,
    Keyword,
    Function,
    Text,
    Number,
}

impl Style {
    /// Only the terminal's own first colours, so that its theme decides how they look.
    pub fn paint(self, text: &str, out: &mut String) {
        let code = match self {
            Style::Plain => return out.push_str(text),
            Style::Title => "1",
            Style::Faint => "2",
            Style::Error => "31",
            Style::Warning => "33",
            Style::Keyword => "1;34",
            Style::Function => "36",
            Style::Text => "32",
            Style::Number => "35",
        };
        out.extend(["\x1b[", code, "m", text, "\x1b[0m"]);
    }
}

#[derive(Default)]
pub(crate) struct Page {
    /// The terminal's, in cells. `None` for a pipe or file, whose lines may have any length.
    pub width: Option<usize>,
    is_piped: bool,
    lines: Vec<(Style, String)>,
}

impl Page {
    pub fn new(width: Option<usize>) -> Page {
        Page { width, ..Page::default() }
    }

    pub fn piped() -> Page {
        Page { is_piped: true, ..Page::default() }
    }

    pub fn of(style: Style, text: &str) -> Page {
        let mut page = Page::default();
        page.paragraph(style, text);
        page
    }

    pub fn line(&mut self, text: &str) {
        self.styled(Style::Plain, text);
    }

    pub fn styled(&mut self, style: Style, text: &str) {
        self.lines.push((style, escape::line(text)));
    }

    /// Data for a program to read, which is escaped only on its way to a terminal.
    pub fn data(&mut self, text: String) {
        self.lines.push((Style::Plain, if self.is_piped { text } else { escape::line(&text) }));
    }

    /// Text that keeps its own line breaks.
    pub fn paragraph(&mut self, style: Style, text: &str) {
        text.lines().for_each(|line| self.styled(style, line));
    }

    pub fn plain(&self) -> String {
        self.lines.iter().flat_map(|(_, line)| [line, "\n"]).collect()
    }

    pub fn coloured(&self) -> String {
        let mut out = String::new();
        for (style, line) in &self.lines {
            style.paint(line, &mut out);
            out.push('\n');
        }
        out
    }
}
