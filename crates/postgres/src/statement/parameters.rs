//! Finds each `$1`, and its type: from the client, from a cast, or from the column that it stands for or opposite.

use std::collections::HashMap;

use freshet_sql::{Span, WordKind};
use freshet_types::{Arena, Decimal, OwnedValue, SqlType, Value};

use super::names::Names;
use super::template::{Argument, Edit, Place, Replacement};
use super::text::Text;
use crate::error::{Error, Result, code};
use crate::types::{Base, Format, PgType, binary, text};

/// Postgres's `unknown`, which leaves the type open as 0 does.
const UNKNOWN_OID: u32 = 705;

#[derive(Clone)]
pub(crate) struct Parameter {
    /// What the client sends.
    pub sent: PgType,
    /// What that is read as.
    pub ty: SqlType,
    /// Nothing has said, so it is text unless the planner refuses that.
    pub is_guess: bool,
}

struct Occurrence {
    index: usize,
    span: Span,
    /// A `::type` after it, and where that ends.
    cast: Option<(PgType, usize)>,
    context: Option<(SqlType, Place)>,
}

/// `declared` are the types that the client has given, as numbers.
pub(crate) fn find(text: &Text, names: &Names, declared: &[u32]) -> Result<(Vec<Parameter>, Vec<Edit>)> {
    let occurrences = occurrences(text, names)?;
    let count = occurrences.iter().map(|one| one.index + 1).chain([declared.len()]).max().unwrap_or(0);
    let mut evidence = vec![(None, None); count];
    for one in &occurrences {
        let (cast, context) = &mut evidence[one.index];
        *cast = cast.or(one.cast.map(|(ty, _)| ty));
        *context = context.or(one.context.as_ref().map(|(ty, _)| ty));
    }
    let parameter = |(index, (cast, context))| {
        let declared = declared.get(index).filter(|oid| ![0, UNKNOWN_OID].contains(oid)).map(|&oid: &u32| {
            let message = || format!("parameter ${} has a type that Freshet lacks, with the OID {oid}", index + 1);
            PgType::with_oid(oid).ok_or_else(|| Error::unsupported(message()))
        });
        Ok(Parameter::new(declared.transpose()?, cast, context))
    };
    let parameters: Vec<Parameter> = evidence.into_iter().enumerate().map(parameter).collect::<Result<_>>()?;
    let edits = occurrences.iter().map(|one| one.edit(&parameters[one.index])).collect();
    Ok((parameters, edits))
}

impl Parameter {
    fn new(declared: Option<PgType>, cast: Option<PgType>, context: Option<&SqlType>) -> Parameter {
        let Some(sent) = declared.or(cast).or(context.map(PgType::of)) else {
            return Parameter::guess(SqlType::String);
        };
        let can_carry = |ty: &SqlType| {
            PgType::of(ty) == sent || (sent.base.is_text() && (!sent.is_array || matches!(ty, SqlType::Array(_))))
        };
        let by_cast = cast.filter(|cast| !cast.base.is_text() && *cast != sent).map(PgType::sql_type);
        let ty = by_cast.into_iter().chain(context.cloned()).find(can_carry).unwrap_or_else(|| sent.sql_type());
        Parameter { sent, ty, is_guess: false }
    }

    pub fn guess(ty: SqlType) -> Parameter {
        Parameter { sent: PgType::of(&ty), ty, is_guess: true }
    }

    /// `number` is its own, from 1.
    pub fn read(&self, number: usize, bytes: Option<&[u8]>, format: Format) -> Result<Argument> {
        let arena = Arena::new();
        let (read, code) = match (bytes.map(|bytes| (bytes, str::from_utf8(bytes))), format) {
            (None, _) => (Ok(Value::Null), code::INVALID_TEXT),
            (Some((bytes, _)), Format::Binary) => {
                (binary::read(bytes, self.sent, &self.ty, &arena), code::INVALID_BINARY)
            }
            (Some((_, Ok(written))), Format::Text) => (text::read(written, &self.ty, &arena), code::INVALID_TEXT),
            (Some((_, Err(_))), Format::Text) => (Err("it is not UTF-8".to_owned()), code::NOT_IN_REPERTOIRE),
        };
        let name = self.ty.base_name();
        let value =
            read.map_err(|why| Error::new(code, format!("cannot read parameter ${number} as {name}: {why}")))?;
        Ok(Argument { value: OwnedValue::new(value), ty: self.ty.clone() })
    }

    /// Some value of its type, with which a statement can be planned before it is bound.
    pub fn sample(&self) -> Argument {
        let value = match self.ty {
            SqlType::Int => Value::Int(1),
            SqlType::BigInt => Value::BigInt(1),
            SqlType::Decimal { .. } => Value::Decimal(Decimal::new(10, 1)),
            SqlType::String => Value::String("a"),
            _ => Value::Null,
        };
        Argument { value: OwnedValue::new(value), ty: self.ty.clone() }
    }
}

impl Occurrence {
    /// A cast that only says the parameter's type is left out, which keeps a pull by key one.
    fn edit(&self, parameter: &Parameter) -> Edit {
        let is_spent = |cast: PgType| {
            PgType::of(&cast.sql_type()) == PgType::of(&parameter.ty)
                || (cast.base.is_text() && parameter.sent.base.is_text() && self.context.is_some())
        };
        let place = self.context.as_ref().map_or(Place::Elsewhere, |&(_, place)| place);
        let (end, place) = match self.cast {
            Some((cast, end)) if is_spent(cast) => (end, place),
            Some(_) => (self.span.end, Place::Elsewhere),
            None => (self.span.end, place),
        };
        Edit { span: Span::new(self.span.start, end), with: Replacement::Parameter(self.index, place) }
    }
}

fn occurrences(text: &Text, names: &Names) -> Result<Vec<Occurrence>> {
    let (mut found, inserted) = (Vec::new(), Inserted::of(text, names).map(|rows| rows.types).unwrap_or_default());
    // For each open parenthesis, the type that its items have if it follows `column IN`.
    let mut lists = Vec::new();
    let mut between = None;
    for (at, word) in text.words.iter().enumerate() {
        let before_keyword =
            |keyword: usize| keyword.wrapping_sub(if text.is(keyword.wrapping_sub(1), "NOT") { 2 } else { 1 });
        match word.text {
            "(" => {
                lists.push(text.is(at.wrapping_sub(1), "IN").then(|| names.type_at(before_keyword(at - 1))).flatten())
            }
            ")" => _ = lists.pop(),
            _ if word.is("BETWEEN") => between = Some((names.type_at(before_keyword(at)), at + 1)),
            _ => {}
        }
        let is_number = |next: &&freshet_sql::Word| {
            next.start == word.start + 1 && next.text.bytes().all(|byte| byte.is_ascii_digit())
        };
        let Some(number) = text.words.get(at + 1).filter(|_| word.text == "$").filter(is_number) else { continue };
        let Some(index) = number.text.parse::<u16>().ok().and_then(|number| number.checked_sub(1)) else {
            return Err(text.error_at(at, Error::new(code::UNKNOWN_PARAMETER, "parameters go from $1 to $65535")));
        };
        let (cast, next) = cast_at(text, at + 2).map_or((None, at + 2), |(ty, next)| (Some(ty), next));
        let is_item = text.is_any(at.wrapping_sub(1), &["(", ","]) && text.is_any(next, &[")", ","]);
        let is_bound = between.as_ref().is_some_and(|&(_, expected)| expected == at);
        let compared = match &mut between {
            Some((ty, expected)) if is_bound => {
                *expected = if text.is(at - 1, "BETWEEN") { next + 1 } else { 0 };
                ty.clone()
            }
            _ if is_item => lists.last().cloned().flatten(),
            _ => opposite(text, names, at, next),
        };
        let in_row = inserted.get(&at).filter(|_| is_item).map(|ty| (ty.clone(), Place::Inserted));
        let in_struct =
            || names.type_at(at.checked_sub(3).filter(|&name| text.is(name + 1, ":") && text.is(name + 2, "="))?);
        let in_cast = || {
            Some(named_type(text, next + 1).filter(|_| text.is(next, "AS") && text.is(at.wrapping_sub(2), "CAST"))?.0)
        };
        let elsewhere = || in_struct().or_else(|| in_cast().map(PgType::sql_type)).map(|ty| (ty, Place::Elsewhere));
        found.push(Occurrence {
            index: index.into(),
            span: Span::new(word.start, number.span().end),
            cast: cast.map(|ty| (ty, text.words[next - 1].span().end)),
            context: in_row.or(compared.map(|ty| (ty, Place::Compared))).or_else(elsewhere),
        });
    }
    Ok(found)
}

/// The type of what the words from `at` up to `next` are compared with.
fn opposite(text: &Text, names: &Names, at: usize, next: usize) -> Option<SqlType> {
    const COMPARISON: [&str; 4] = ["=", "<", ">", "!"];
    let before = at.wrapping_sub(1);
    if text.is_any(before, &["LIMIT", "OFFSET"]) {
        return Some(SqlType::BigInt);
    }
    if text.is_any(before, &["LIKE", "ILIKE"]) {
        return Some(SqlType::String);
    }
    let is_operand = |at: usize| text.kind(at) != Some(WordKind::Symbol) || text.is_any(at, &["(", ")", ","]);
    if text.is_any(before, &COMPARISON) && is_operand(next) {
        return names.type_at((0..at).rev().take(3).find(|&at| !text.is_any(at, &COMPARISON))?);
    }
    let mut column =
        (next..next + 3).find(|&at| !text.is_any(at, &COMPARISON)).filter(|&at| at > next && is_operand(before))?;
    while text.is_any(column + 1, &[".", "->"]) {
        column += 2;
    }
    names.type_at(column).filter(|_| !text.is_any(column + 1, &["(", "["]))
}

/// The `::type` at `at`, and the position of the next word.
fn cast_at(text: &Text, at: usize) -> Option<(PgType, usize)> {
    named_type(text, at + 2).filter(|_| text.is(at, ":") && text.is(at + 1, ":"))
}

/// `None` also for a type with a length or a precision, whose cast changes a value.
fn named_type(text: &Text, at: usize) -> Option<(PgType, usize)> {
    const ENDINGS: [&[&str]; 4] =
        [&["PRECISION"], &["VARYING"], &["WITH", "TIME", "ZONE"], &["WITHOUT", "TIME", "ZONE"]];
    let base: Base = PgType::named(&text.name_at(at)?)?.base;
    let ending = ENDINGS.iter().find(|ending| ending.iter().zip(at + 1..).all(|(word, at)| text.is(at, word)));
    let next = at + 1 + ending.map_or(0, |ending| ending.len());
    let is_array = text.is(next, "[") && text.is(next + 1, "]");
    (!text.is(next, "(")).then_some((PgType { base, is_array }, if is_array { next + 2 } else { next }))
}

/// The rows of an `INSERT ... VALUES`.
pub(crate) struct Inserted {
    pub rows: usize,
    /// The column's type, by the position of each value's first word.
    types: HashMap<usize, SqlType>,
}

impl Inserted {
    pub fn of(text: &Text, names: &Names) -> Option<Inserted> {
        let (source, mut at) = names.source_at(2).filter(|_| text.is(0, "INSERT") && text.is(1, "INTO"))?;
        let fields = source.row_fields();
        let type_of = |name: String| Some(fields.iter().find(|field| field.name == name)?.ty.clone());
        let mut columns = Vec::new();
        while text.is_any(at, &["(", ","]) {
            columns.push(names.name_at(at + 1).and_then(type_of));
            at += if text.is(at + 2, ")") { 3 } else { 2 };
        }
        if columns.is_empty() {
            columns.extend(source.key_fields().into_iter().chain(source.value_fields()).map(|field| Some(field.ty)));
        }
        let (mut inserted, mut depth, mut column) = (Inserted { rows: 0, types: HashMap::new() }, 0, 0);
        for (at, word) in text.words.iter().enumerate().skip(text.is(at, "VALUES").then_some(at)?) {
            match (word.text, depth) {
                ("(", 0) => (inserted.rows, depth, column) = (inserted.rows + 1, 1, 0),
                ("(" | "[", _) => depth += 1,
                (")" | "]", _) => depth -= 1,
                (",", 1) => column += 1,
                ("$", 1) => inserted.types.extend(columns.get(column).cloned().flatten().map(|ty| (at, ty))),
                _ => {}
            }
        }
        Some(inserted)
    }
}
