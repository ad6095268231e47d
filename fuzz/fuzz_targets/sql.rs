//! A script is split, and each statement is refused with an error that can be shown, or parses back from its print.
#![no_main]

use std::collections::BTreeMap;

use freshet_sql::{is_complete, parse_statement, split, substitute};

libfuzzer_sys::fuzz_target!(|script: &str| {
    is_complete(script);
    let variables = BTreeMap::from([("v".to_owned(), "é".to_owned())]);
    for span in split(script) {
        let text = &script[span.range()];
        if let Err(error) = substitute(text, &variables) {
            error.shifted(span.start).render(script);
        }
        match parse_statement(text) {
            Ok(parsed) => assert_eq!(parse_statement(&parsed.to_string()).as_ref(), Ok(&parsed), "{parsed}"),
            Err(error) => drop(error.shifted(span.start).render(script)),
        }
    }
});
