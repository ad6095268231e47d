//! The command-line client: the `ksql>` prompt, scripts, migrations, and lines in and out of topics. It speaks only
//! HTTP.
//!
//! ```no_run
//! use freshet_cli::{Client, Format, Shell};
//!
//! let mut shell = Shell::new(Client::new("http://127.0.0.1:8088")?, Format::Tabular)?;
//! shell.run_script("SET 'auto.offset.reset' = 'earliest'; SELECT * FROM orders EMIT CHANGES LIMIT 3;")?;
//! # Ok::<(), freshet_cli::Error>(())
//! ```

mod client;
mod command;
mod consume;
mod conversation;
mod csv;
mod error;
mod escape;
mod migrate;
mod output;
mod page;
mod pipeline;
mod position;
mod produce;
mod prompt;
mod reply;
mod rows;
mod script;
mod script_files;
mod shell;
mod table;
mod variables;

pub use client::{Client, Credentials, LineLayout, Login};
pub use consume::{Extent, consume};
pub use conversation::Format;
pub use error::{Error, Result};
pub use escape::printable;
pub use migrate::{Migrations, Project, Selection, State};
pub use pipeline::{Apply, dump};
pub use produce::produce;
pub use script::statements;
pub use script_files::ScriptFiles;
pub use shell::Shell;
