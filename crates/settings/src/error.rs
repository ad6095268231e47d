//! Why a setting is refused.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
}

impl Error {
    pub(crate) fn invalid(message: impl ToString) -> Error {
        Error { message: message.to_string() }
    }
}

impl From<freshet_log::Error> for Error {
    fn from(error: freshet_log::Error) -> Error {
        Error::invalid(error)
    }
}
