//! The registry of an embedded server and of `freshet registry`. It does not check compatibility.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Registry, Schema, SchemaId};
use crate::FormatError;

const FILE_VERSION: u32 = 1;

/// The default keeps its schemas in memory only.
#[derive(Debug, Default)]
pub struct BuiltInRegistry {
    file: Option<PathBuf>,
    contents: Mutex<Contents>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Contents {
    version: u32,
    schemas: BTreeMap<SchemaId, Schema>,
    /// Each subject's versions, from 1.
    subjects: BTreeMap<String, Vec<SchemaId>>,
}

impl BuiltInRegistry {
    /// `file` is created by the first registration. Its folder must exist, and belong to this process alone.
    pub fn open(file: &Path) -> Result<BuiltInRegistry, FormatError> {
        let unreadable = |cause: String| FormatError::Invalid(format!("cannot read {}: {cause}", file.display()));
        let contents = match fs::read(file) {
            Ok(bytes) => parse(&bytes).map_err(unreadable)?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Contents::default(),
            Err(error) => return Err(unreadable(error.to_string())),
        };
        Ok(BuiltInRegistry { file: Some(file.to_owned()), contents: Mutex::new(contents) })
    }

    pub fn subjects(&self) -> Vec<String> {
        self.contents.lock().subjects.keys().cloned().collect()
    }

    /// The id of each version, from version 1. Empty if there is no such subject.
    pub fn versions(&self, subject: &str) -> Vec<SchemaId> {
        self.contents.lock().subjects.get(subject).cloned().unwrap_or_default()
    }

    /// Nobody sees the change before it is on disk, so no record can name a schema that a crash would lose.
    fn commit(&self, contents: &mut Contents, mut changed: Contents) -> Result<(), FormatError> {
        changed.version = FILE_VERSION;
        if let Some(file) = self.file.as_ref().filter(|_| changed != *contents) {
            replace(file, &changed)
                .map_err(|error| FormatError::Unavailable(format!("cannot write {}: {error}", file.display())))?;
        }
        *contents = changed;
        Ok(())
    }
}

fn parse(bytes: &[u8]) -> Result<Contents, String> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    match serde_json::from_slice::<Versioned>(bytes).map_err(|error| error.to_string())?.version {
        FILE_VERSION => serde_json::from_slice(bytes).map_err(|error| error.to_string()),
        other => Err(format!("it has version {other}, and this Freshet reads version {FILE_VERSION}")),
    }
}

fn replace(file: &Path, contents: &Contents) -> io::Result<()> {
    let draft = file.with_extension("new");
    let mut out = File::create(&draft)?;
    out.write_all(&serde_json::to_vec(contents)?)?;
    out.sync_all()?;
    fs::rename(&draft, file)?;
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty());
    File::open(folder.unwrap_or(Path::new(".")))?.sync_all()
}

impl Registry for BuiltInRegistry {
    fn schema(&self, id: SchemaId) -> Result<Option<Schema>, FormatError> {
        Ok(self.contents.lock().schemas.get(&id).cloned())
    }

    fn version(&self, subject: &str, version: Option<i32>) -> Result<Option<(SchemaId, Schema)>, FormatError> {
        let contents = self.contents.lock();
        let id = contents.subjects.get(subject).and_then(|ids| match version {
            None | Some(-1) => ids.last(),
            Some(version) => ids.get(usize::try_from(version).ok()?.checked_sub(1)?),
        });
        Ok(id.and_then(|id| Some((*id, contents.schemas.get(id)?.clone()))))
    }

    fn register(&self, subject: &str, schema: &Schema, id: Option<SchemaId>) -> Result<SchemaId, FormatError> {
        let contents = &mut *self.contents.lock();
        let known = || contents.schemas.iter().find(|(_, known)| *known == schema).map(|(id, _)| *id);
        let free = || (1..).map(SchemaId).find(|id| !contents.schemas.contains_key(id)).expect("an id is free");
        let id = id.or_else(known).unwrap_or_else(free);
        let mut changed = contents.clone();
        if changed.schemas.entry(id).or_insert_with(|| schema.clone()) != schema {
            return Err(FormatError::Invalid(format!("another schema has the id {id}")));
        }
        let versions = changed.subjects.entry(subject.to_owned()).or_default();
        if !versions.contains(&id) {
            versions.push(id);
        }
        self.commit(contents, changed).map(|()| id)
    }

    fn delete_subject(&self, subject: &str) -> Result<(), FormatError> {
        let contents = &mut *self.contents.lock();
        let mut changed = contents.clone();
        changed.subjects.remove(subject);
        let refers =
            |id| changed.schemas.get(id).is_some_and(|schema| schema.references.iter().any(|r| r.subject == subject));
        if let Some((other, _)) = changed.subjects.iter().find(|(_, ids)| ids.iter().any(refers)) {
            return Err(FormatError::Invalid(format!("{subject} cannot be deleted: {other} refers to it")));
        }
        self.commit(contents, changed)
    }
}
