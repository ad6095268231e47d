//! Scalar and table functions, one family to a file.

mod array;
mod bytes;
mod calendar;
mod conditional;
mod datetime;
pub(crate) mod json;
mod lambda;
mod map;
mod mask;
mod math;
mod regexp;
mod string;
mod table;
mod url;

use crate::registry::Family;

pub(crate) const FAMILIES: &[Family] = &[
    ("ARRAY", array::functions),
    ("BYTES", bytes::functions),
    ("CONDITIONAL", conditional::functions),
    ("DATE / TIME", calendar::functions),
    ("DATE / TIME", datetime::functions),
    ("JSON", json::functions),
    ("LAMBDA", lambda::functions),
    ("MAP", map::functions),
    ("MATHEMATICAL", math::functions),
    ("REGULAR EXPRESSION", regexp::functions),
    ("STRING", mask::functions),
    ("STRING", string::functions),
    ("TABLE", table::functions),
    ("URL", url::functions),
];
