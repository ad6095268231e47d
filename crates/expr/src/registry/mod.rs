//! Every function, with its signatures, description and examples.

mod arguments;
mod reference;
mod signature;

use std::collections::BTreeMap;
use std::sync::LazyLock;

pub(crate) use arguments::{Argument, Body, CallSite, IntoValue, Lambda, Prepare, Prepared, Rest, WithType, typed};
pub use freshet_sql::FunctionKind;
use freshet_types::SqlType;
pub use reference::reference_page;
pub(crate) use signature::{Bindings, Fit};
pub use signature::{Parameter, Signature, TypePattern};

use crate::aggregates::MakeAccumulator;

pub struct FunctionInfo {
    pub name: &'static str,
    pub kind: FunctionKind,
    /// As `SHOW FUNCTIONS` gives it, such as `STRING`.
    pub category: &'static str,
    pub description: &'static str,
    pub signatures: Vec<Signature>,
    pub examples: Vec<Example>,
    /// For an aggregate: whether it can take a row back, and so run on a table.
    pub supports_tables: bool,
    /// It cannot, and runs on a table all the same: the operator keeps a tally of the values for it.
    pub is_tallied: bool,
}

/// Run by the tests, and printed in the reference.
pub struct Example {
    pub sql: &'static str,
    /// For an aggregate: the values of column `x`, with commas between.
    pub rows: Option<&'static str>,
    /// A SQL expression. For a table function, an array of its values.
    pub result: &'static str,
}

pub(crate) enum Implementation {
    /// A table function is one that returns its values as an array.
    Scalar(Body),
    Aggregate(MakeAccumulator),
}

static REGISTRY: LazyLock<BTreeMap<&str, FunctionInfo>> = LazyLock::new(|| {
    let families = crate::functions::FAMILIES.iter().chain(crate::aggregates::FAMILIES);
    let all = families
        .flat_map(|&(category, family)| family().into_iter().map(move |info| FunctionInfo { category, ..info }));
    all.map(|info| (info.name, info)).collect()
});

/// A category, and the functions of one file.
pub(crate) type Family = (&'static str, fn() -> Vec<FunctionInfo>);

/// In order of name.
pub fn functions() -> impl Iterator<Item = &'static FunctionInfo> {
    REGISTRY.values()
}

/// Other databases' names for some functions.
const ALIASES: [(&str, &str); 6] = [
    ("ARRAY_AGG", "COLLECT_LIST"),
    ("CHAR_LENGTH", "LEN"),
    ("LENGTH", "LEN"),
    ("LOWER", "LCASE"),
    ("SUBSTR", "SUBSTRING"),
    ("UPPER", "UCASE"),
];

/// By name or alias, in any letter case.
pub fn function(name: &str) -> Option<&'static FunctionInfo> {
    let name = name.to_uppercase();
    REGISTRY.get(ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name.as_str(), |(_, own)| own))
}

pub(crate) fn scalar(name: &'static str) -> FunctionInfo {
    let (signatures, examples) = (Vec::new(), Vec::new());
    FunctionInfo {
        name,
        kind: FunctionKind::Scalar,
        category: "",
        description: "",
        signatures,
        examples,
        supports_tables: false,
        is_tallied: false,
    }
}

pub(crate) fn aggregate(name: &'static str) -> FunctionInfo {
    FunctionInfo { kind: FunctionKind::Aggregate, ..scalar(name) }
}

pub(crate) fn table(name: &'static str) -> FunctionInfo {
    FunctionInfo { kind: FunctionKind::Table, ..scalar(name) }
}

impl FunctionInfo {
    pub fn aliases(&self) -> impl Iterator<Item = &'static str> {
        ALIASES.iter().filter(|(_, own)| *own == self.name).map(|(alias, _)| *alias)
    }

    pub(crate) fn describe(self, description: &'static str) -> Self {
        FunctionInfo { description, ..self }
    }

    pub(crate) fn example(mut self, sql: &'static str, result: &'static str) -> Self {
        self.examples.push(Example { sql, rows: None, result });
        self
    }

    pub(crate) fn example_over(mut self, rows: &'static str, sql: &'static str, result: &'static str) -> Self {
        self.examples.push(Example { sql, rows: Some(rows), result });
        self
    }

    /// See [`Signature`] for how `signature` is written, and [`typed`] for `body`.
    pub(crate) fn overload(mut self, signature: &str, body: Body) -> Self {
        self.signatures.push(Signature::parse(signature, Implementation::Scalar(body)));
        self
    }

    /// One overload for each of `types`, which takes the place of `#` in the signature.
    pub(crate) fn overloads(self, types: &[&str], signature: &str, body: Body) -> Self {
        types.iter().fold(self, |function, ty| function.overload(&signature.replace('#', ty), body))
    }

    pub(crate) fn accumulator(mut self, signature: &str, make: MakeAccumulator) -> Self {
        self.signatures.push(Signature::parse(signature, Implementation::Aggregate(make)));
        self
    }

    pub(crate) fn accumulators(self, types: &[&str], signature: &str, make: MakeAccumulator) -> Self {
        types.iter().fold(self, |function, ty| function.accumulator(&signature.replace('#', ty), make))
    }

    pub(crate) fn tallied(self) -> Self {
        FunctionInfo { is_tallied: true, ..self }
    }

    pub(crate) fn retracts(self) -> Self {
        FunctionInfo { supports_tables: true, ..self }
    }

    /// The last overload may give another result each time, so it is never folded into a constant.
    pub(crate) fn volatile(mut self) -> Self {
        self.last_overload().is_volatile = true;
        self
    }

    /// The last overload's result type is worked out from the types of its arguments.
    pub(crate) fn returning(mut self, rule: fn(&[SqlType]) -> SqlType) -> Self {
        self.last_overload().result_rule = Some(rule);
        self
    }

    fn last_overload(&mut self) -> &mut Signature {
        self.signatures.last_mut().expect("an overload is declared first")
    }
}
