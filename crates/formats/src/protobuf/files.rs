//! `.proto` text to descriptors, and the indexes by which a record names one of a file's messages.

use prost_reflect::{FileDescriptor, MessageDescriptor};
use protox::file::{File, FileResolver, GoogleFileResolver};

use crate::binary::{Result, read_zigzag, write_zigzag};
use crate::registry::Document;

const ROOT: &str = "registered-schema.proto";
const META: &str = "confluent/meta.proto";

/// What Confluent's serializers import without registering, beside Google's well-known types.
const BUILT_IN: [(&str, &str); 4] = [
    (
        META,
        "package confluent; import 'google/protobuf/descriptor.proto';
         message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
         extend google.protobuf.FileOptions { Meta file_meta = 1088; }
         extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
         extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
         extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
         extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }",
    ),
    (
        "confluent/type/decimal.proto",
        "package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ),
    ("google/type/date.proto", "package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"),
    (
        "google/type/timeofday.proto",
        "package google.type; message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
];

/// Never looks at the file system.
struct Imports(Document);

impl FileResolver for Imports {
    fn open_file(&self, name: &str) -> std::result::Result<File, protox::Error> {
        if let Some((_, text)) = BUILT_IN.iter().find(|(known, _)| *known == name) {
            return File::from_source(name, &format!("syntax = 'proto3'; {text}"));
        }
        let imported = self.0.imports.iter().find(|(known, _)| known == name).map(|(_, text)| text);
        match if name == ROOT { Some(&self.0.text) } else { imported } {
            // Confluent's tools use these options without importing them.
            Some(text) if text.contains("(confluent.") && !text.contains(META) => {
                File::from_source(name, &format!("{text}\nimport '{META}';"))
            }
            Some(text) => File::from_source(name, text),
            None => GoogleFileResolver::new().open_file(name),
        }
    }
}

pub fn compile(document: &Document) -> Result<FileDescriptor> {
    let mut compiler = protox::Compiler::with_file_resolver(Imports(document.clone()));
    compiler.open_file(ROOT).map_err(|error| error.to_string())?;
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
        Some(parent) => parent.child_messages().filter(|message| !message.is_map_entry()).collect(),
        None => file.messages().collect(),
    }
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
