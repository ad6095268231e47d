//! Files that begin with `edition`, which `protox` cannot compile, as proto2 or proto3 files with the same bytes.
//!
//! An edition spells as *features* what the two syntaxes fix: whether a missing field is NULL, and whether a list is
//! packed. The other features do not change what a record means.

use std::ops::Range;

use prost_reflect::prost::Message as _;
use prost_reflect::prost_types::FileDescriptorProto;
use prost_reflect::{DynamicMessage, ReflectMessage, Value};

use crate::binary::Result;

const EDITIONS: [&str; 2] = ["2023", "2024"];
const REPEATED: i32 = 3;
const ENUM: i32 = 14;

/// `text` in the grammar of proto3, with its features left as options. `None` if it is no edition.
pub(super) fn parsable(text: &str) -> Result<Option<String>> {
    let spans = tokens(text);
    let word = |at: usize| spans.get(at).map_or("", |span| &text[span.clone()]);
    if word(0) != "edition" {
        return Ok(None);
    }
    if !EDITIONS.contains(&word(2).trim_matches(['"', '\''])) {
        return Err(format!("it has the edition {}, and only {} are known", word(2), EDITIONS.join(" and ")));
    }
    let (mut out, mut copied, mut reserves_names) = (String::new(), 0, false);
    for (at, span) in spans.iter().enumerate() {
        let before = at.checked_sub(1).map_or("", word);
        let begins_statement = matches!(before, ";" | "{" | "}");
        let is_name = word(at).starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        reserves_names = match before {
            "reserved" => is_name && matches!(word(at + 1), "," | ";"),
            _ => reserves_names && !begins_statement,
        };
        let quoted;
        let new = match (word(at), word(at + 1)) {
            _ if at == 0 => "syntax",
            _ if at == 2 => "'proto3'",
            ("export" | "local", "message" | "enum") if begins_statement => "",
            ("option", _) if before == "import" => "",
            // A missing field is NULL whatever its default, so the default goes with the features.
            ("default", "=") if matches!(before, "[" | ",") => "features.default",
            (name, _) if reserves_names && is_name => {
                quoted = format!("'{name}'");
                &quoted
            }
            _ => continue,
        };
        out.extend([&text[copied..span.start], new]);
        copied = span.end;
    }
    Ok(Some(out + &text[copied..]))
}

/// Where the words, strings and signs of `text` are.
fn tokens(text: &str) -> Vec<Range<usize>> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let (mut spans, mut at) = (Vec::new(), 0);
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        let (length, is_token) = match first {
            '/' if rest.starts_with("//") => (rest.find('\n'), false),
            '/' if rest.starts_with("/*") => (rest[2..].find("*/").map(|end| end + 4), false),
            '"' | '\'' => {
                let mut is_escaped = false;
                let ends = |c: char| {
                    let ends = c == first && !is_escaped;
                    is_escaped = c == '\\' && !is_escaped;
                    ends
                };
                (rest[1..].find(ends).map(|end| end + 2), true)
            }
            _ if is_word(first) => (rest.find(|c| !is_word(c)), true),
            _ => (Some(first.len_utf8()), !first.is_whitespace() && first != '\u{feff}'),
        };
        let end = at + length.unwrap_or(rest.len());
        spans.extend(is_token.then_some(at..end));
        at = end;
    }
    spans
}

/// Takes and gives an encoded `FileDescriptorProto`. Reflection keeps the options that `prost` has no fields for.
pub(super) fn lower(descriptor: &[u8]) -> Result<Vec<u8>> {
    let file = DynamicMessage::decode(FileDescriptorProto::default().descriptor(), descriptor);
    let file = file.map_err(|error| error.to_string())?;
    // Only proto2 has enums with no zero, and only proto3 has implicit presence.
    let mut lowering = Lowering { is_proto3: false, has_implicit: false };
    let mut lowered = lowering.file(file.clone())?;
    if lowering.has_implicit {
        lowered = Lowering { is_proto3: true, ..lowering }.file(file)?;
    }
    Ok(lowered.encode_to_vec())
}

/// The default is that of every edition.
#[derive(Clone, Copy, Default)]
struct Features {
    is_implicit: bool,
    is_expanded: bool,
    is_delimited: bool,
}

impl Features {
    /// These features under those in the options of `element`, which loses them.
    fn take_from(mut self, element: &mut DynamicMessage) -> Features {
        if !element.has_field_by_name("options") {
            return self;
        }
        let Some(Value::Message(options)) = element.get_field_by_name_mut("options") else { return self };
        let mut values = Vec::new();
        if let Some(Value::Message(features)) = options.take_field_by_name("features") {
            let name = |(field, value): (prost_reflect::FieldDescriptor, &Value)| {
                Some(field.kind().as_enum()?.get_value(value.as_enum_number()?)?.name().to_owned())
            };
            values.extend(features.fields().filter_map(name));
        }
        if let Some(Value::List(unparsed)) = options.get_field_by_name_mut("uninterpreted_option") {
            unparsed.retain_mut(|option| {
                let Value::Message(option) = option else { return true };
                let name = Vec::from_iter(children(option, "name").map(|part| text_of(part, "name_part")));
                let is_feature = name.first().is_some_and(|first| first == "features");
                if is_feature && name.get(1).is_none_or(|second| second != "default") {
                    values.extend(["identifier_value", "aggregate_value"].map(|field| text_of(option, field)));
                }
                !is_feature
            });
        }
        // No two features have a value of the same name.
        for value in values.iter().flat_map(|value| value.split(|c: char| !c.is_ascii_uppercase() && c != '_')) {
            match value {
                "IMPLICIT" | "EXPLICIT" | "LEGACY_REQUIRED" => self.is_implicit = value == "IMPLICIT",
                "EXPANDED" | "PACKED" => self.is_expanded = value == "EXPANDED",
                "DELIMITED" | "LENGTH_PREFIXED" => self.is_delimited = value == "DELIMITED",
                _ => {}
            }
        }
        self
    }
}

struct Lowering {
    is_proto3: bool,
    has_implicit: bool,
}

impl Lowering {
    fn file(&mut self, mut file: DynamicMessage) -> Result<DynamicMessage> {
        self.element(&mut file, Features::default())?;
        file.clear_field_by_name("edition");
        file.set_field_by_name("syntax", Value::String(if self.is_proto3 { "proto3" } else { "proto2" }.to_owned()));
        Ok(file)
    }

    /// A file, or anything in one that can have options.
    fn element(&mut self, element: &mut DynamicMessage, outer: Features) -> Result<()> {
        let features = outer.take_from(element);
        let options = element.get_field_by_name("options");
        let map_entry = options.as_ref().and_then(|options| options.as_message()?.get_field_by_name("map_entry"));
        let is_map_entry = map_entry.is_some_and(|value| *value == Value::Bool(true));
        let mut optional_fields = Vec::new();
        let oneofs = children(element, "oneof_decl").count();
        for field in children(element, "field").filter(|_| !is_map_entry) {
            if self.field(field, features)? && self.is_proto3 {
                // As `protoc` writes an `optional` field of proto3.
                field.set_field_by_name("proto3_optional", Value::Bool(true));
                field.set_field_by_name("oneof_index", Value::I32((oneofs + optional_fields.len()) as i32));
                optional_fields.push(text_of(field, "name"));
            }
        }
        for name in optional_fields {
            add_oneof(element, format!("_{name}"));
        }
        const PARTS: [&str; 9] = [
            "message_type",
            "nested_type",
            "enum_type",
            "value",
            "oneof_decl",
            "extension",
            "extension_range",
            "service",
            "method",
        ];
        PARTS.iter().try_for_each(|part| children(element, part).try_for_each(|child| self.element(child, features)))
    }

    /// True for a single field outside any `oneof`, which is NULL when it is missing.
    fn field(&mut self, field: &mut DynamicMessage, outer: Features) -> Result<bool> {
        let features = outer.take_from(field);
        let number = |name| field.get_field_by_name(name).and_then(|value| value.as_enum_number());
        let is_repeated = number("label") == Some(REPEATED);
        if features.is_delimited && field.has_field_by_name("type_name") && number("type") != Some(ENUM) {
            return Err(format!(
                "{} is DELIMITED, as a group is, and only messages can be read",
                text_of(field, "name")
            ));
        }
        field.clear_field_by_name("default_value");
        if is_repeated {
            if let Some(Value::Message(options)) = field.get_field_by_name_mut("options")
                && features.is_expanded == self.is_proto3
            {
                options.set_field_by_name("packed", Value::Bool(!features.is_expanded));
            }
            return Ok(false);
        }
        self.has_implicit |= features.is_implicit;
        Ok(!features.is_implicit && !field.has_field_by_name("oneof_index"))
    }
}

fn add_oneof(message: &mut DynamicMessage, name: String) {
    let mut oneof = prost_reflect::prost_types::OneofDescriptorProto::default().transcode_to_dynamic();
    oneof.set_field_by_name("name", Value::String(name));
    if let Some(Value::List(oneofs)) = message.get_field_by_name_mut("oneof_decl") {
        oneofs.push(Value::Message(oneof));
    }
}

/// Empty if `message` has no such list.
fn children<'m>(message: &'m mut DynamicMessage, list: &str) -> impl Iterator<Item = &'m mut DynamicMessage> + use<'m> {
    message
        .get_field_by_name_mut(list)
        .and_then(Value::as_list_mut)
        .into_iter()
        .flatten()
        .filter_map(Value::as_message_mut)
}

fn text_of(message: &DynamicMessage, field: &str) -> String {
    message.get_field_by_name(field).and_then(|value| value.as_str().map(str::to_owned)).unwrap_or_default()
}
