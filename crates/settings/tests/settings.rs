//! Settings as ksqlDB's users give them.

use freshet_settings::Settings;

fn load(given: &[(&str, &str)]) -> freshet_settings::Result<(Settings, Vec<String>)> {
    Settings::load(given.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())))
}

#[test]
fn an_ignored_setting_gets_one_warning_and_an_unknown_one_its_nearest_match() {
    let given = [
        ("ksql.metrics.extension", "a"),
        ("ksql.metrics.extension", "b"),
        ("ksql.servce.id", "x"),
        ("ksql.streams.producer.linger.ms", "5"),
    ];
    let expected = [
        "the setting ksql.metrics.extension has no effect in Freshet",
        "unknown setting ksql.servce.id; did you mean ksql.service.id?",
    ];
    assert_eq!(load(&given).unwrap().1, expected);
}

#[test]
fn a_wrong_value_or_an_unmet_protection_stops_the_server() {
    let message = |name, value| load(&[(name, value)]).err().unwrap().message;
    assert_eq!(
        message("auto.offset.reset", "first"),
        "invalid value 'first' for ksql.streams.auto.offset.reset: use earliest or latest"
    );
    assert!(message("freshet.memory.limt", "1GB").contains("did you mean freshet.memory.limit?"));
    assert!(message("authentication.method", "BASIC").contains("not supported"));
}

#[test]
fn environment_variables_name_settings_as_in_ksqldb() {
    assert_eq!(Settings::name_of_variable("KSQL_KSQL_SERVICE_ID").unwrap(), "ksql.service.id");
    assert_eq!(
        Settings::name_of_variable("KSQL_KSQL_FUNCTIONS_COLLECT__LIST_LIMIT").unwrap(),
        "ksql.functions.collect_list.limit"
    );
    assert_eq!(Settings::name_of_variable("PATH"), None);
}

/// `UPDATE_DOCS=1` rewrites the table.
#[test]
fn the_reference_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md");
    let page = std::fs::read_to_string(path).unwrap();
    let current = format!("{}{}", &page[..page.find("| Setting |").unwrap()], Settings::reference());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, current).unwrap();
    }
    assert_eq!(page, current);
}
