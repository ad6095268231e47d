//! Registered `.proto` files to descriptors, and the indexes by which a record names one of a file's messages.

use base64::prelude::{BASE64_STANDARD, Engine};
use freshet_types::codec::write_bytes;
use prost_reflect::prost::Message as _;
use prost_reflect::{FileDescriptor, MessageDescriptor};
use protox::file::{File, FileResolver, GoogleFileResolver};

use super::editions;
use super::well_known::{BUILT_IN, META};
use crate::binary::{Result, read_zigzag, write_zigzag};
use crate::registry::Document;

const ROOT: &str = "registered-schema.proto";

type Opened = std::result::Result<File, protox::Error>;

/// Never looks at the file system.
struct Imports(Document);

impl FileResolver for Imports {
    fn open_file(&self, name: &str) -> Opened {
        if let Some((_, text)) = BUILT_IN.iter().find(|(known, _)| *known == name) {
            return File::from_source(name, &format!("syntax = 'proto3'; {text}"));
        }
        let imported = self.0.imports.iter().find(|(known, _)| known == name).map(|(_, text)| text);
        let text = if name == ROOT { Some(&self.0.text) } else { imported };
        if let Some(file) = text.and_then(|text| serialized_file(name, text)) {
            return file;
        }
        match text {
            // Confluent's tools use these options without importing them.
            Some(text) if text.contains("(confluent.") && !text.contains(META) => {
                parsed_file(name, &format!("{text}\nimport '{META}';"))
            }
            Some(text) => parsed_file(name, text),
            // They define an edition's features for one language, which are dropped.
            None if name.starts_with("google/protobuf/") && name.ends_with("_features.proto") => {
                File::from_source(name, "")
            }
            None => GoogleFileResolver::new().open_file(name),
        }
    }
}

fn parsed_file(name: &str, text: &str) -> Opened {
    match editions::parsable(text).map_err(protox::Error::new)? {
        Some(text) => lowered_file(&File::from_source(name, &text)?.file_descriptor_proto().encode_to_vec()),
        None => File::from_source(name, text),
    }
}

fn lowered_file(edition: &[u8]) -> Opened {
    let lowered = editions::lower(edition).map_err(protox::Error::new)?;
    File::decode_file_descriptor_proto(lowered.as_slice()).map_err(protox::Error::new)
}

/// Confluent's clients outside Java register a descriptor in base64. No `.proto` text is valid base64.
fn serialized_file(name: &str, text: &str) -> Option<Opened> {
    const NAME_TAG: u8 = 1 << 3 | 2;
    let mut bytes = BASE64_STANDARD.decode(text).ok()?;
    // It must have the name that it is imported by, and the last value of a field wins.
    bytes.push(NAME_TAG);
    write_bytes(name.as_bytes(), &mut bytes);
    let file = File::decode_file_descriptor_proto(bytes.as_slice()).ok()?;
    Some(if file.file_descriptor_proto().syntax() == "editions" { lowered_file(&bytes) } else { Ok(file) })
}

/// With the places in its text, which tell the messages that are written out.
pub fn compile(document: &Document) -> Result<FileDescriptor> {
    compile_file(document, true)
}

/// The file's descriptor, with no trace of its text.
pub(crate) fn serialize(document: &Document) -> Result<Vec<u8>> {
    compile_file(document, false).map(|file| file.encode_to_vec())
}

fn compile_file(document: &Document, with_places: bool) -> Result<FileDescriptor> {
    let mut compiler = protox::Compiler::with_file_resolver(Imports(document.clone()));
    compiler.include_source_info(with_places).open_file(ROOT).map_err(|error| error.to_string())?;
    compiler.descriptor_pool().get_file_by_name(ROOT).ok_or_else(|| "it is empty".to_owned())
}

/// The file's first message when no name is given.
pub(crate) fn message_named(file: &FileDescriptor, name: Option<&str>) -> Result<MessageDescriptor> {
    let Some(name) = name else { return file.messages().next().ok_or_else(|| "it defines no message".to_owned()) };
    let found = file.parent_pool().get_message_by_name(name).filter(|message| message.parent_file() == *file);
    found.ok_or_else(|| {
        let names: Vec<_> = file.messages().map(|message| message.full_name().to_owned()).collect();
        format!("it has no message {name}, only {}", names.join(", "))
    })
}

/// Confluent's indexes count the messages that are written out, not those that a `map` implies.
fn siblings(file: &FileDescriptor, parent: Option<&MessageDescriptor>) -> Vec<MessageDescriptor> {
    match parent {
        Some(parent) => parent.child_messages().filter(is_written_out).collect(),
        None => file.messages().collect(),
    }
}

/// A file that was registered as a descriptor has no text, and all its entries count.
fn is_written_out(message: &MessageDescriptor) -> bool {
    let source = message.parent_file_descriptor_proto().source_code_info.as_ref();
    !message.is_map_entry() || source.is_none_or(|source| source.location.iter().any(|at| at.path == message.path()))
}

/// `indexes` are a count and that many positions. A count of 0 is short for the first message.
pub(crate) fn message_at(file: &FileDescriptor, mut indexes: &[u8]) -> Result<MessageDescriptor> {
    let mut message = None;
    for _ in 0..read_zigzag(&mut indexes)? {
        let index = read_zigzag(&mut indexes)?;
        let found =
            usize::try_from(index).ok().and_then(|index| siblings(file, message.as_ref()).into_iter().nth(index));
        message = Some(found.ok_or_else(|| format!("it has no message number {index}"))?);
    }
    message.map_or_else(|| message_named(file, None), Ok)
}

pub(crate) fn write_indexes(message: &MessageDescriptor, out: &mut Vec<u8>) {
    let position = |message: MessageDescriptor| {
        let siblings = siblings(&message.parent_file(), message.parent_message().as_ref());
        siblings.iter().position(|sibling| *sibling == message).unwrap_or_default() as i64
    };
    let mut indexes: Vec<_> =
        std::iter::successors(Some(message.clone()), MessageDescriptor::parent_message).map(position).collect();
    if indexes == [0] {
        indexes.clear();
    }
    write_zigzag(indexes.len() as i64, out);
    indexes.into_iter().rev().for_each(|index| write_zigzag(index, out));
}
