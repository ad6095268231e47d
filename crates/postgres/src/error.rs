//! Errors as Postgres gives them: with a SQLSTATE, a place in the statement and a hint.

use freshet_engine::ErrorKind;
use freshet_server::ApiError;
use freshet_session::Denial;
use pgwire::messages::response::{ErrorResponse, NoticeResponse};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// The codes of PostgreSQL's manual, appendix A.
pub(crate) mod code {
    pub const CONNECTION_FAILURE: &str = "08006";
    pub const PROTOCOL_VIOLATION: &str = "08P01";
    pub const NOT_SUPPORTED: &str = "0A000";
    pub const NOT_IN_REPERTOIRE: &str = "22021";
    pub const INVALID_PARAMETER_VALUE: &str = "22023";
    pub const INVALID_TEXT: &str = "22P02";
    pub const INVALID_BINARY: &str = "22P03";
    pub const BAD_COPY_FORMAT: &str = "22P04";
    pub const READ_ONLY_TRANSACTION: &str = "25006";
    pub const NO_TRANSACTION: &str = "25P01";
    pub const UNKNOWN_STATEMENT: &str = "26000";
    pub const INVALID_AUTHORIZATION: &str = "28000";
    pub const INVALID_PASSWORD: &str = "28P01";
    pub const UNKNOWN_CURSOR: &str = "34000";
    pub const UNKNOWN_SAVEPOINT: &str = "3B001";
    pub const INVALID_STATEMENT: &str = "42000";
    pub const INSUFFICIENT_PRIVILEGE: &str = "42501";
    pub const SYNTAX: &str = "42601";
    pub const UNKNOWN_COLUMN: &str = "42703";
    pub const UNKNOWN_OBJECT: &str = "42704";
    pub const UNKNOWN_FUNCTION: &str = "42883";
    pub const UNKNOWN_TABLE: &str = "42P01";
    pub const UNKNOWN_PARAMETER: &str = "42P02";
    pub const DUPLICATE_CURSOR: &str = "42P03";
    pub const DUPLICATE_STATEMENT: &str = "42P05";
    pub const DUPLICATE_TABLE: &str = "42P07";
    pub const TOO_MANY_CONNECTIONS: &str = "53300";
    pub const LIMIT_REACHED: &str = "53400";
    pub const TOO_LARGE: &str = "54000";
    pub const NOT_READY: &str = "55000";
    pub const CANCELED: &str = "57014";
    pub const SHUTDOWN: &str = "57P01";
    pub const IDLE_TIMEOUT: &str = "57P05";
    pub const ASSERTION_FAILED: &str = "P0004";
    pub const INTERNAL: &str = "XX000";
}

#[derive(Clone, Debug)]
pub(crate) struct Error {
    pub code: &'static str,
    pub message: String,
    pub hint: Option<String>,
    /// The number of a character in the client's text, from 1.
    pub position: Option<usize>,
    /// It ends the connection.
    pub is_fatal: bool,
}

impl Error {
    pub fn new(code: &'static str, message: impl ToString) -> Error {
        Error { code, message: message.to_string(), hint: None, position: None, is_fatal: false }
    }

    pub fn unsupported(message: impl ToString) -> Error {
        Error::new(code::NOT_SUPPORTED, message)
    }

    pub fn violation(message: impl ToString) -> Error {
        Error::new(code::PROTOCOL_VIOLATION, message)
    }

    pub fn fatal(self) -> Error {
        Error { is_fatal: true, ..self }
    }

    pub fn hint(self, hint: impl ToString) -> Error {
        Error { hint: Some(hint.to_string()), ..self }
    }

    /// Says where it happened, ahead of the message.
    pub fn within(self, place: impl std::fmt::Display) -> Error {
        Error { message: format!("{place}: {}", self.message), ..self }
    }

    /// Takes the engine's excerpt out of the message, since the client draws its own. `place` gives the position of a
    /// byte of `text`, which is what the engine was sent.
    pub fn placed(mut self, text: &str, place: impl FnOnce(usize) -> Option<usize>) -> Error {
        let Some(Excerpt { message, line, column, hint }) = Excerpt::of(&self.message) else { return self };
        let line_start: usize = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
        let in_line = text[line_start..].char_indices().nth(column.saturating_sub(1));
        self.position = place(in_line.map_or(text.len(), |(at, _)| line_start + at));
        (self.hint, self.message) = (Some(hint.to_owned()).filter(|hint| !hint.is_empty()), message.to_owned());
        self
    }

    pub fn into_message(self) -> ErrorResponse {
        let mut fields = fields(if self.is_fatal { "FATAL" } else { "ERROR" }, self.code, &self.message);
        fields.extend(self.hint.map(|hint| (b'H', without_zeros(&hint))));
        fields.extend(self.position.map(|position| (b'P', position.to_string())));
        ErrorResponse::new(fields)
    }
}

pub(crate) fn notice(message: &str) -> NoticeResponse {
    NoticeResponse::new(fields("NOTICE", "00000", message))
}

pub(crate) fn warning(message: &str) -> NoticeResponse {
    NoticeResponse::new(fields("WARNING", "01000", message))
}

fn fields(severity: &str, code: &str, message: &str) -> Vec<(u8, String)> {
    vec![(b'S', severity.into()), (b'V', severity.into()), (b'C', code.into()), (b'M', without_zeros(message))]
}

/// A zero would end the protocol's string early.
pub(crate) fn without_zeros(text: &str) -> String {
    text.replace('\0', "\\0")
}

/// The parts of what [`freshet_sql::Error::render`] writes.
struct Excerpt<'m> {
    message: &'m str,
    line: usize,
    column: usize,
    hint: &'m str,
}

impl Excerpt<'_> {
    fn of(rendered: &str) -> Option<Excerpt<'_>> {
        let mut lines = rendered.rsplitn(4, '\n');
        let (marks, head) = (lines.next()?, lines.nth(2)?);
        let (message, place) = head.strip_suffix(')')?.rsplit_once(" (line ")?;
        let (line, column) = place.split_once(", column ")?;
        let hint = marks.split_once('^')?.1.trim_start_matches('^').trim();
        Some(Excerpt { message, line: line.parse().ok()?, column: column.parse().ok()?, hint })
    }
}

impl From<freshet_engine::Error> for Error {
    fn from(error: freshet_engine::Error) -> Error {
        // The planner has no codes, and programs act on these few.
        const BY_WORDS: [(&str, &str); 6] = [
            ("no column", code::UNKNOWN_COLUMN),
            ("no function", code::UNKNOWN_FUNCTION),
            ("no stream or table", code::UNKNOWN_TABLE),
            ("unknown type", code::UNKNOWN_OBJECT),
            ("already exists", code::DUPLICATE_TABLE),
            ("exists already", code::DUPLICATE_TABLE),
        ];
        let first_line = error.message.lines().next().unwrap_or_default();
        let code = match error.kind {
            ErrorKind::Invalid | ErrorKind::IsQuery => {
                BY_WORDS.iter().find(|(words, _)| first_line.contains(words)).map_or(code::INVALID_STATEMENT, |it| it.1)
            }
            ErrorKind::NotFound => code::UNKNOWN_OBJECT,
            ErrorKind::AssertionFailed => code::ASSERTION_FAILED,
            ErrorKind::Unavailable => code::NOT_READY,
            ErrorKind::Internal => code::INTERNAL,
        };
        Error::new(code, error.message)
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Error {
        let code = match error.status() {
            400 | 404 => code::INVALID_STATEMENT,
            401 => return Error::new(code::INVALID_PASSWORD, error.message).fatal(),
            403 => code::INSUFFICIENT_PRIVILEGE,
            408 => code::CANCELED,
            413 => code::TOO_LARGE,
            429 => code::LIMIT_REACHED,
            503 => code::NOT_READY,
            _ => code::INTERNAL,
        };
        Error::new(code, error.message)
    }
}

impl From<Denial> for Error {
    fn from(denial: Denial) -> Error {
        ApiError::from(denial).into()
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Error {
        Error::new(code::CONNECTION_FAILURE, error).fatal()
    }
}
