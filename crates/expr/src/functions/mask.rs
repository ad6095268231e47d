//! Hiding the characters of a string.

use std::ops::Range;

use freshet_types::{Arena, Value};

use crate::characters;
use crate::error::{Eval, EvalError};
use crate::output::collect_text;
use crate::registry::{FunctionInfo, Rest, scalar, typed};

const MASKS: &str = "upper STRING = 'X', lower STRING = 'x', digit STRING = 'n', other STRING = '-' -> STRING";

pub(super) fn functions() -> Vec<FunctionInfo> {
    let counted = &format!("text STRING, count INT, {MASKS}");
    vec![
        scalar("MASK")
            .describe(
                "Replaces each upper-case letter, lower-case letter, digit and other character with that kind's \
                 mask. A NULL mask leaves that kind of character unchanged.",
            )
            .example("MASK('Pin 42')", "'Xxx-nn'")
            .example("MASK('Pin 42', NULL, NULL, '*', NULL)", "'Pin **'")
            .overload(
                &format!("text STRING, {MASKS}"),
                typed!(arena, |text: &str, masks: Rest| mask(text, 0..usize::MAX, masks, arena)),
            ),
        scalar("MASK_LEFT")
            .describe("As `MASK`, for only the first `count` characters.")
            .example("MASK_LEFT('Pin 42', 2)", "'Xxn 42'")
            .overload(
                counted,
                typed!(arena, |text: &str, count: i32, masks: Rest| mask(text, 0..from_left(count)?, masks, arena)),
            ),
        scalar("MASK_RIGHT")
            .describe("As `MASK`, for only the last `count` characters.")
            .example("MASK_RIGHT('Pin 42', 2)", "'Pin nn'")
            .overload(
                counted,
                typed!(arena, |text: &str, count: i32, masks: Rest| mask(
                    text,
                    from_right(text, count)?..usize::MAX,
                    masks,
                    arena
                )),
            ),
        scalar("MASK_KEEP_LEFT")
            .describe("Keeps the first `count` characters, and masks the rest as `MASK` does.")
            .example("MASK_KEEP_LEFT('Pin 42', 2)", "'Pix-nn'")
            .overload(
                counted,
                typed!(arena, |text: &str, count: i32, masks: Rest| mask(
                    text,
                    from_left(count)?..usize::MAX,
                    masks,
                    arena
                )),
            ),
        scalar("MASK_KEEP_RIGHT")
            .describe("Keeps the last `count` characters, and masks the rest as `MASK` does.")
            .example("MASK_KEEP_RIGHT('Pin 42', 2)", "'Xxx-42'")
            .overload(
                counted,
                typed!(arena, |text: &str, count: i32, masks: Rest| mask(
                    text,
                    0..from_right(text, count)?,
                    masks,
                    arena
                )),
            ),
    ]
}

fn from_left(count: i32) -> Eval<usize> {
    usize::try_from(count).map_err(|_| EvalError::new("the count cannot be negative"))
}

fn from_right(text: &str, count: i32) -> Eval<usize> {
    Ok(characters::len(text).saturating_sub(from_left(count)?))
}

fn mask<'a>(text: &str, hidden: Range<usize>, Rest(masks): Rest, arena: &'a Arena) -> Eval<&'a str> {
    let masked = |c: char| {
        let kind = match c {
            _ if c.is_uppercase() => 0,
            _ if c.is_lowercase() => 1,
            _ if c.is_numeric() => 2,
            _ => 3,
        };
        if let Value::String(mask) = masks[kind] { mask.chars().next().unwrap_or(c) } else { c }
    };
    collect_text(text.chars().enumerate().map(|(index, c)| if hidden.contains(&index) { masked(c) } else { c }), arena)
}
