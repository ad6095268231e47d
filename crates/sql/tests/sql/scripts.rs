use std::collections::BTreeMap;

use freshet_sql::{is_complete, parse_statement, split, substitute};

fn statements(script: &str) -> Vec<&str> {
    split(script).into_iter().map(|span| &script[span.range()]).collect()
}

#[test]
fn semicolons_in_quotes_and_comments_end_nothing() {
    let script = "\u{feff}-- a;\r\nSET 'a;''' = 'é';;\r\n/* ; */ DESCRIBE `x;y`; SHOW /* ' */ TOPICS -- last";
    assert_eq!(statements(script), ["SET 'a;''' = 'é';", "DESCRIBE `x;y`;", "SHOW /* ' */ TOPICS"]);
    assert!(statements(script).into_iter().all(|statement| parse_statement(statement).is_ok()));
    assert!(parse_statement("\u{feff}SHOW\r\nTOPICS; -- done").is_ok());
}

#[test]
fn the_prompt_waits_for_a_semicolon() {
    for text in ["", "-- note", "SHOW TOPICS;", "SHOW TOPICS; -- note"] {
        assert!(is_complete(text), "{text}");
    }
    for text in ["SHOW TOPICS", "SET 'a;", "SHOW TOPICS; SHOW", "SHOW TOPICS -- ;", "/* ;"] {
        assert!(!is_complete(text), "{text}");
    }
}

#[test]
fn a_definition_replaces_one_in_another_letter_case() {
    let mut variables = BTreeMap::new();
    for (text, value) in [("DEFINE V='old';", "'old'"), ("DEFINE v='new';", "'new'"), ("UNDEFINE V;", "'${v}'")] {
        assert!(freshet_sql::follow_definition(&freshet_sql::parse_statement(text).unwrap(), &mut variables));
        assert_eq!(substitute("'${v}'", &variables).unwrap(), value);
    }
}

#[test]
fn variables_are_replaced_but_cannot_add_syntax() {
    let variables = [("Name", "orders"), ("n", "-3"), ("quoted", "'it'"), ("many", "a; DROP STREAM b")];
    let variables: BTreeMap<_, _> = variables.into_iter().map(|(k, v)| (k.to_owned(), v.to_owned())).collect();
    let replaced = |text| substitute(text, &variables).map(String::from).map_err(|error| error.to_string());

    assert_eq!(replaced("${NAME} ${n} ${quoted} `${name}`").unwrap(), "orders -3 'it' `orders`");
    assert_eq!(replaced("'${quoted} $${n} ${other} ${' -- ${x}").unwrap(), "'''it'' ${n} ${other} ${' -- ${x}");
    assert_eq!(replaced("5-${n} '-${n}'").unwrap(), "5- -3 '--3'");
    assert_eq!(replaced("${nmae}").unwrap_err(), "the variable nmae is not defined; did you mean Name?");
    assert!(replaced("${many}").unwrap_err().contains("one name or literal"));
}
