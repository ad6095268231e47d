//! `freshet backup` and `freshet restore`.

use std::error::Error;
use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use freshet_cli::printable;
use freshet_settings::Settings;

use crate::settings::SettingArguments;

#[derive(clap::Args)]
pub struct Arguments {
    file: PathBuf,
    #[command(flatten)]
    settings: SettingArguments,
}

pub fn back_up(arguments: Arguments) -> ExitCode {
    report("Saved", || {
        let (settings, file) = (load(arguments.settings)?, &arguments.file);
        let cannot_write = |error: &dyn Error| format!("cannot write {}: {error}", file.display());
        // An earlier backup is replaced only by a whole one. Statements may hold secrets, so it is private.
        let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let draft = tempfile::NamedTempFile::new_in(folder).map_err(|error| cannot_write(&error))?;
        let count = freshet_engine::back_up(&settings, BufWriter::new(draft.as_file()))?;
        draft.as_file().sync_all().map_err(|error| cannot_write(&error))?;
        draft.persist(file).map_err(|error| cannot_write(&error))?;
        Ok(count)
    })
}

pub fn restore(arguments: Arguments) -> ExitCode {
    report("Restored", || {
        let (settings, name) = (load(arguments.settings)?, arguments.file.display());
        let file = File::open(&arguments.file).map_err(|error| format!("cannot read {name}: {error}"))?;
        Ok(freshet_engine::restore(settings, BufReader::new(file)).map_err(|error| format!("{name}: {error}"))?)
    })
}

fn load(arguments: SettingArguments) -> Result<Settings, Box<dyn Error>> {
    let (settings, warnings) = arguments.load(Vec::new())?;
    warnings.iter().for_each(|warning| eprintln!("warning: {}", printable(warning)));
    Ok(settings)
}

fn report(verb: &str, work: impl FnOnce() -> Result<usize, Box<dyn Error>>) -> ExitCode {
    match work() {
        Ok(count) => {
            eprintln!("{verb} {count} command{}", if count == 1 { "" } else { "s" });
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
