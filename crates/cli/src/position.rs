//! Statements go to the server one at a time, and their errors must still name a place in the whole script.

use crate::Error;

/// Where a statement starts, counted from 0.
#[derive(Clone, Copy, Default)]
pub(crate) struct Position {
    line: usize,
    column: usize,
}

impl Position {
    pub fn advance(&mut self, text: &str) {
        for c in text.chars() {
            match c {
                '\n' => *self = Position { line: self.line + 1, column: 0 },
                '\u{feff}' => {}
                _ => self.column += 1,
            }
        }
    }

    /// The statement in its own column, so that only line numbers need [`Position::place`].
    pub fn indent(self, statement: &str) -> String {
        " ".repeat(self.column) + statement
    }

    /// The server's error for the statement that starts here, with its place in the script.
    pub fn place(self, error: Error) -> Error {
        let renumbered = if let Error::Refused(message) = &error { self.renumber(message) } else { None };
        renumbered.map_or_else(|| self.name_line(error), Error::Refused)
    }

    /// Adds the line to the error's first line, above any excerpt.
    pub fn name_line(self, error: Error) -> Error {
        match error {
            Error::Refused(mut message) | Error::Input(mut message) if self.line > 0 => {
                let end = message.find('\n').unwrap_or(message.len());
                message.insert_str(end, &format!(" (in the statement at line {})", self.line + 1));
                Error::Input(message)
            }
            other => other,
        }
    }

    /// Rewrites a message in the form of [`freshet_sql::Error::render`]. `None` for one that names no place.
    fn renumber(self, message: &str) -> Option<String> {
        let [carets, excerpt, _, head] = message.rsplitn(4, '\n').collect::<Vec<_>>()[..] else { return None };
        let (problem, place) = head.rsplit_once(" (line ")?;
        let (line, column) = place.split_once(',')?;
        let line = line.parse::<usize>().ok()? + self.line;
        let (excerpt, carets) = (excerpt.split_once('|')?.1, carets.split_once('|')?.1);
        let gutter = " ".repeat(line.to_string().len());
        Some(format!("{problem} (line {line},{column}\n{gutter} |\n{line} |{excerpt}\n{gutter} |{carets}"))
    }
}

#[cfg(test)]
mod tests {
    use super::Position;

    #[test]
    fn an_error_reads_as_if_the_whole_script_had_been_sent() {
        let (before, statement) = ("-- é\n".repeat(11) + "  ", "SELECT a | b\nFORM t;");
        let mut position = Position::default();
        position.advance(&before);
        let render = |text: &str| freshet_sql::parse_statement(text).unwrap_err().render(text);
        assert_eq!(position.renumber(&render(&position.indent(statement))), Some(render(&(before + statement))));
        assert_eq!(position.renumber("topic 'a' does not exist"), None);
    }
}
