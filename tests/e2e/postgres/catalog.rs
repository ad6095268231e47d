//! `pg_catalog` and `information_schema`, as tools read them.

use super::{Front, Refused};
use crate::clients::script;
use crate::harness::postgres::Postgres;
use crate::harness::{assert_contains, run};

#[test]
fn psql_lists_and_describes() {
    let front = Front::with_shop(&[]);
    let tables = ["everything", "latest", "prices"].map(|name| format!("public|{name}|table|freshet\n"));
    assert_eq!(front.psql(r"\dt").success(), tables.concat());
    assert_eq!(front.psql(r"\dt *ice*").success(), tables[2]);
    assert_eq!(front.psql(r"\d prices").success(), "item|text||not null|\ncents|integer|||\n");
    let everything = front.psql(r"\d public.everything").success();
    for column in ["n|numeric(30,4)|", "ts|timestamp with time zone|", "a|text[]|", "r|jsonb|"] {
        assert_contains(&everything, &format!("\n{column}"));
    }
    assert_contains(&front.psql(r"\d nothing").refusal(), "Did not find any relation");
    for (command, part) in [(r"\d+ prices", "cents|"), (r"\dt+", "|prices|"), (r"\dn", "public|"), (r"\l", "freshet|")]
    {
        assert_contains(&front.psql(command).success(), part);
    }
}

#[test]
fn a_view_is_listed_described_and_found_by_its_shown_names() {
    let front = Front::with_shop(&[]);
    front.psql(r#"CREATE VIEW dear AS SELECT item, cents * 2 AS "twice" FROM "latest" WHERE cents > 1;"#).success();
    assert_eq!(front.psql(r"\dv").success(), "public|dear|view|freshet\n");
    assert_eq!(front.psql(r"\d dear").success(), "item|text|||\ntwice|integer|||\n");
    assert_contains(&front.psql("SELECT pg_get_viewdef('dear'::regclass)").success(), "FROM LATEST WHERE");
    assert_eq!(front.psql(r#"SELECT "item", "twice", twice + 1 FROM public."dear""#).success(), "tea|500|501\n");
}

#[test]
fn sqlalchemy_inspects_and_pandas_reads() {
    let front = Front::with_shop(&[]);
    script("python.sh", &["postgres-requirements.txt", "postgres_sqlalchemy.py", &front.url()]);
}

/// Of the forms that Grafana's data source sends, and that people write.
const QUERIES: [&str; 14] = [
    "SELECT current_setting('server_version_num')::int/100 >= 1500 AS version",
    "SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'",
    "SELECT quote_ident(table_name) AS \"table\", CASE WHEN {visible} THEN 'near' ELSE 'far' END
     FROM information_schema.tables WHERE quote_ident(table_schema) NOT IN ('information_schema', 'pg_catalog')
     ORDER BY CASE WHEN {visible} THEN 0 ELSE 1 END, 1",
    "SELECT quote_ident(column_name) AS \"column\", data_type AS \"type\" FROM information_schema.columns
     WHERE array_length(parse_ident('public.readings'), 1) = 2 AND {visible}
       AND quote_ident(table_name) = (parse_ident('public.readings'))[2] ORDER BY ordinal_position",
    "SELECT floor(extract(epoch from \"at\")/300)*300 AS \"time\", sensor AS metric, avg(\"level\") AS \"value\"
     FROM readings WHERE \"at\" BETWEEN '2026-03-02T09:00:00Z' AND '2026-03-02T09:09:59.999Z' GROUP BY 1, 2 ORDER BY 1, 2",
    "SELECT at AS \"time\", level FROM readings WHERE at >= '2026-03-02T09:05:00.5Z' ORDER BY at LIMIT 50",
    "SELECT CAST(extract(epoch from at) AS BIGINT) AS \"time\", sensor FROM readings ORDER BY 1 DESC",
    "SELECT relname, format_type(atttypid, atttypmod), attnotnull FROM pg_class c, pg_attribute
     WHERE c.oid = attrelid AND attnum > 0 AND c.oid = '\"Sensors\"'::regclass ORDER BY attnum DESC",
    "SELECT attrelid::regclass, count(*), string_agg(attname, '+' ORDER BY attnum) FROM pg_attribute
     WHERE attnum > 0 AND attrelid IN (SELECT oid FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r')
     GROUP BY attrelid ORDER BY 2",
    "SELECT count(*), max(polname) FROM pg_policy",
    "SELECT k.table_name, column_name FROM information_schema.table_constraints t
     JOIN information_schema.key_column_usage k USING (constraint_name)
     WHERE constraint_type = 'PRIMARY KEY' AND t.table_schema = 'public'",
    "WITH own AS (SELECT tablename AS name FROM pg_tables WHERE schemaname = current_schema())
     SELECT name FROM own WHERE name ~* '^s' UNION SELECT name FROM own WHERE name NOT LIKE 'x\\_%' ORDER BY 1",
    "SELECT t.oid::regtype, (SELECT typname FROM pg_type e WHERE e.oid = t.typelem), d.description IS NULL FROM pg_type t
     LEFT JOIN pg_policy p ON p.oid = t.oid LEFT JOIN (SELECT polname AS description FROM pg_policy) d ON true
     WHERE typname = ANY (ARRAY['_int8', 'timestamptz']) ORDER BY 2 DESC",
    "SELECT to_regclass('nothing') IS NULL, 'it''s ${x}', current_schemas(true)",
];
const VISIBLE: &str = "quote_ident(table_schema) IN (
    SELECT CASE WHEN trim(path[n]) = '\"$user\"' THEN user ELSE trim(path[n]) END
    FROM string_to_array(current_setting('search_path'), ',') path,
      generate_series(array_lower(current_schemas(true), 1), array_upper(current_schemas(true), 1)) AS n)";

#[test]
fn grafanas_queries_and_others_give_what_postgresql_gives() {
    let (front, postgres) = (Front::start(&[]), Postgres::start());
    let rows = "INSERT INTO readings VALUES ('a', '2026-03-02T08:59:59Z', 9, NULL), ('a', '2026-03-02T09:00:00Z', 1, NULL),
        ('a', '2026-03-02T09:04:59Z', 2, NULL), ('b', '2026-03-02T09:04:00Z', 4, 1.5), ('a', '2026-03-02T09:07:00Z', 8, NULL);";
    postgres.run(&format!(
        "CREATE TABLE readings (sensor text, at timestamptz, level float8, \"select\" numeric(5, 2));
         CREATE TABLE \"Sensors\" (id bigint PRIMARY KEY, tags text[], price numeric(9, 3)); {rows}"
    ));
    let created = front.psql(&format!(
        "CREATE STREAM readings (sensor STRING KEY, at TIMESTAMP, level DOUBLE, `SELECT` DECIMAL(5, 2))
           WITH (KAFKA_TOPIC='readings', VALUE_FORMAT='JSON', PARTITIONS=1);
         CREATE TABLE \"Sensors\" (id BIGINT PRIMARY KEY, tags ARRAY<STRING>, price DECIMAL(9, 3))
           WITH (KAFKA_TOPIC='sensors', VALUE_FORMAT='JSON', PARTITIONS=1); {rows}"
    ));
    assert_contains(&created.success(), "INSERT 0 5");
    for query in QUERIES.map(|query| query.replace("{visible}", VISIBLE)) {
        let expected = postgres.run(&format!("SET TIME ZONE 'UTC'; {query}"));
        assert_eq!(run(front.psql_with("").arg("-q"), &query).success(), expected, "{query}");
    }
}

#[test]
fn a_query_on_the_catalog_that_cannot_be_run_says_why() {
    let front = Front::start(&[]);
    let doubling: String = (1..40).map(|n| format!(", q{n} AS (SELECT 1 FROM q{0} a, q{0} b)", n - 1)).collect();
    for (query, reason) in [
        ("SELECT * FROM pg_catalog.pg_nothing".to_owned(), "42P01: Freshet's catalog has no table pg_nothing"),
        ("SELECT nothing FROM pg_class".to_owned(), "42703: "),
        ("SELECT 1 FROM pg_class FULL JOIN pg_type ON true".to_owned(), "0A000: "),
        ("SELECT FROM WHERE pg_class.".to_owned(), "42601: "),
        (format!("SELECT oid{} FROM pg_class", " + 1".repeat(4000)), "too complex"),
        (format!("SELECT {}relname{} FROM pg_class", "quote_ident(".repeat(15), ")".repeat(15)), "too complex"),
        (format!("WITH q0 AS (SELECT 1 FROM pg_class){doubling} SELECT * FROM q39"), "too complex"),
    ] {
        assert_contains(&front.psql(&query).refusal(), reason);
    }
}
