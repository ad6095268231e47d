//! Finds the declared field that a name in a record means.
//!
//! A topic's records nearly always list the same names in the same order. So the bytes that led up to each value of
//! the last object are kept, and one comparison then replaces reading, upper-casing and looking up a name.

use foldhash::HashMap;
use freshet_types::Field;

use super::fault::Result;
use super::runs::Prefix;
use super::scanner::Scanner;

/// Bounds on what one strange record can make us remember.
const MAX_PREDICTIONS: usize = 1024;
const MAX_LEAD_IN: usize = 256;

/// How well a name matched. Of several names for one field, the last exact one wins, or else the last.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Match {
    UpperCased,
    Exact,
}

#[derive(Clone, Copy, Default)]
pub(super) enum Member {
    Declared(usize, Match),
    /// A name such as `id` is exact for one field and the upper case of another.
    DeclaredTwice {
        exact: usize,
        upper_cased: usize,
    },
    Unknown,
    #[default]
    End,
}

#[derive(Default)]
struct Prediction {
    /// From the end of one value to the colon before the next, such as `, "id":`.
    lead_in: Prefix,
    member: Member,
}

pub(super) struct FieldNames {
    indexes: HashMap<String, usize>,
    predictions: Vec<Prediction>,
    upper_cased: String,
}

impl FieldNames {
    pub fn new(fields: &[Field]) -> FieldNames {
        let indexes = fields.iter().enumerate().map(|(index, field)| (field.name.clone(), index)).collect();
        FieldNames { indexes, predictions: Vec::new(), upper_cased: String::new() }
    }

    /// Moves to the value of the object's member at `position`, or past the end of the object.
    #[inline]
    pub fn next(&mut self, position: usize, scanner: &mut Scanner) -> Result<Member> {
        match self.predictions.get(position) {
            Some(prediction) if prediction.lead_in.begins(scanner.rest()) => {
                scanner.at += prediction.lead_in.len();
                Ok(prediction.member)
            }
            _ => self.learn(position, scanner),
        }
    }

    fn learn(&mut self, position: usize, scanner: &mut Scanner) -> Result<Member> {
        let start = scanner.at;
        if !scanner.has_item(position, b'}')? {
            return Ok(Member::End);
        }
        let member = self.look_up(scanner.name()?);
        let lead_in = scanner.since(start).as_bytes();
        if lead_in.len() <= MAX_LEAD_IN {
            if position == self.predictions.len() && position < MAX_PREDICTIONS {
                self.predictions.push(Prediction::default());
            }
            if let Some(prediction) = self.predictions.get_mut(position) {
                prediction.lead_in.set(lead_in);
                prediction.member = member;
            }
        }
        Ok(member)
    }

    fn look_up(&mut self, name: &str) -> Member {
        self.upper_cased.clear();
        if name.is_ascii() {
            self.upper_cased.push_str(name);
            self.upper_cased.make_ascii_uppercase();
        } else {
            self.upper_cased.extend(name.chars().flat_map(char::to_uppercase));
        }
        match (self.indexes.get(name), self.indexes.get(&self.upper_cased)) {
            (Some(&exact), Some(&upper_cased)) if exact != upper_cased => Member::DeclaredTwice { exact, upper_cased },
            (Some(&index), _) => Member::Declared(index, Match::Exact),
            (None, Some(&index)) => Member::Declared(index, Match::UpperCased),
            (None, None) => Member::Unknown,
        }
    }
}
