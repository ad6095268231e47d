//! A random chain of queries, its inputs, and what a naive model says must come out.

use std::collections::{BTreeMap, BTreeSet};

use freshet_log::partition_for;
use freshet_types::PartitionId;
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Value as Json, json};

use crate::results::{Expected, Key};
use crate::sequences::{self, Found, Pattern};

const INPUTS: i64 = 240;
/// The topic of the query whose longer rows are refused while its limit is [`SMALL_LIMIT`].
pub const WIDE: &str = "WIDE";
pub const DEAD_LETTERS: &str = "dead";
pub const SMALL_LIMIT: usize = 800;

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub k: i64,
    pub g: i64,
    pub v: i64,
    pub time: i64,
}

pub struct Input {
    pub topic: &'static str,
    /// How many partitions its topic has by then.
    pub partitions: u32,
    pub partition: PartitionId,
    pub row: Row,
    pub form: Form,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Whole,
    Tombstone,
    Garbled,
}

pub struct Chain {
    pub sources: String,
    /// Each with the topic that it writes.
    pub queries: Vec<(String, String, Expected)>,
    pub inputs: Vec<Input>,
}

/// Each change of a table: its time, its key, and its column V.
type Changes = Vec<(i64, i64, Option<i64>)>;

#[derive(Clone, Copy)]
pub struct Column(pub &'static str, pub fn(&Row) -> i64);

const K: Column = Column("k", |row| row.k);
const G: Column = Column("g", |row| row.g);

impl Chain {
    pub fn draw(random: &mut StdRng) -> Chain {
        let (shared, mut sources, mut placements) = (random.random_range(1..=12), String::new(), BTreeMap::new());
        for (kind, name, key) in [("STREAM", "s", "KEY"), ("TABLE", "t", "PRIMARY KEY"), ("STREAM", "u", "KEY")] {
            let count = if random.random_ratio(2, 3) { shared } else { random.random_range(1..=12) };
            sources += &format!(
                "CREATE {kind} {name} (k INT {key}, g INT, v INT) WITH (KAFKA_TOPIC='{name}', FORMAT='JSON', PARTITIONS={count});\n"
            );
            placements.insert(name, (random.random_range(0..4), count));
        }
        let mut input = |position| {
            if random.random_ratio(1, 2 * INPUTS as u32) {
                placements.get_mut(["s", "t", "u"].choose(random).unwrap()).unwrap().1 += random.random_range(1..=8);
            }
            draw_input(random, position, &placements)
        };
        let inputs = Vec::from_iter((0..INPUTS).map(&mut input));
        let of = |topic| inputs.iter().filter(move |input| input.topic == topic && input.form != Form::Garbled);
        let t =
            Changes::from_iter(of("t").map(|it| (it.row.time, it.row.k, (it.form == Form::Whole).then_some(it.row.v))));
        let (mut rows, u): (Vec<Row>, Vec<Row>) =
            (of("s").map(|it| it.row).collect(), of("u").map(|it| it.row).collect());

        let garbled = inputs.iter().filter(|input| input.form == Form::Garbled).map(|input| input.row.time).collect();
        let wide = format!(
            "CREATE STREAM {WIDE} WITH (DEAD_LETTER_TOPIC='{DEAD_LETTERS}') AS SELECT k, LPAD('x', v + 1, 'x') AS text FROM s;"
        );
        let (select, d) = draw_table(random, &t, &u);
        let latest = BTreeMap::from_iter(d.iter().map(|&(_, key, value)| (key, value)));
        let present = latest.into_iter().filter_map(|(key, value)| Some((Key::plain(key), json!({"V": value?}))));
        let mut queries = vec![
            (wide, WIDE.to_owned(), Expected::WrittenOrDead { rows: rows.clone(), garbled }),
            (format!("CREATE TABLE d AS {select};"), "D".to_owned(), Expected::Table(present.collect())),
        ];
        let mut last = "s".to_owned();
        for number in 0..random.random_range(1..=3) {
            let table = *[("t", &t), ("d", &d)].choose(random).unwrap();
            let select = draw_link(random, &last, table, &mut rows);

            last = format!("S{number}");
            queries.push((
                format!("CREATE STREAM {last} AS {select};"),
                last.clone(),
                Expected::Stream { due: rows.clone(), may_wait: Vec::new() },
            ));
        }
        if random.random_ratio(1, 3) {
            let by = *[K, G].choose(random).unwrap();
            let pattern = Pattern::draw(random, by);
            let Found { matches, timeouts, last_timeouts } = pattern.results(&rows);
            let statement = format!("CREATE STREAM timeouts AS {};", pattern.select(&last, "SHOW TIMEOUT MATCHES"));
            let expected = Expected::Stream { due: [matches, timeouts].concat(), may_wait: last_timeouts };
            queries.push((statement, "TIMEOUTS".to_owned(), expected));
        }
        let (select, expected) = draw_end(random, &last, &rows);
        queries.push((format!("CREATE TABLE last AS {select};"), "LAST".to_owned(), expected));
        Chain { sources, queries, inputs }
    }

    /// The position of a query, and the statement that it first runs with. A stream's is the same, so that each of its rows
    /// must come once and right, whichever version answers.
    pub fn draw_change(&self, random: &mut StdRng) -> (usize, String) {
        let last = self.queries.len() - 1;
        let (statement, _, expected) = &self.queries[last];
        if !matches!(expected, Expected::Table(_)) || random.random_bool(0.5) {
            let position = *[0, random.random_range(2..last), last - 1].choose(random).unwrap();
            return (position, self.queries[position].0.clone());
        }
        let changes = [
            (" GROUP BY", " WHERE v % 3 = 0 AND k <> 1 GROUP BY"),
            ("SIZE 5 SECONDS", "SIZE 7 SECONDS"),
            ("6100 MILLISECONDS", "900 MILLISECONDS"),
            (" AS v FROM", " AS v, MAX(v) AS highest FROM"),
        ];
        let fitting = Vec::from_iter(changes.into_iter().filter(|(new, _)| statement.contains(new)));
        let (new, old) = fitting.choose(random).unwrap();
        (last, statement.replace(new, old))
    }

    /// The numbers of partitions that each topic has in turn.
    pub fn growth(&self) -> BTreeSet<(&str, u32)> {
        self.inputs.iter().map(|input| (input.topic, input.partitions)).collect()
    }

    pub fn script(&self) -> String {
        self.script_until(self.queries.len())
    }

    pub fn script_until(&self, position: usize) -> String {
        self.queries[..position].iter().fold(self.sources.clone(), |script, (query, ..)| script + query + "\n")
    }
}

fn draw_input(random: &mut StdRng, position: i64, placements: &BTreeMap<&str, (u8, u32)>) -> Input {
    let topic = *["s", "s", "t", "u"].choose(random).unwrap();
    let [k, g, v] = [8, 8, 1000].map(|limit| random.random_range(0..limit));
    let (time, (partitioner, count)) = (1000 + position * 300, placements[topic]);
    let partition = match partitioner {
        // Keeps each key on one partition, mostly on the first.
        0 => PartitionId((k as u32).saturating_sub(4) % count),
        1 => PartitionId(random.random_range(0..count)),
        _ => partition_for(k.to_string().as_bytes(), count),
    };
    let form = match topic {
        "t" if random.random_ratio(1, 6) => Form::Tombstone,
        "s" if random.random_ratio(1, 20) => Form::Garbled,
        _ => Form::Whole,
    };
    Input { topic, partitions: count, partition, row: Row { k, g, v, time }, form }
}

fn draw_table(random: &mut StdRng, t: &Changes, u: &[Row]) -> (String, Changes) {
    let Some(Column(by, of)) = *[None, Some(K), Some(G)].choose(random).unwrap() else {
        let kept = t.iter().map(|&(time, key, value)| (time, key, value.filter(|value| value % 5 != 0)));
        return ("SELECT k, v FROM t WHERE v % 5 <> 0".into(), kept.collect());
    };
    let select = format!("SELECT {by} AS k, LATEST_BY_OFFSET(v) AS v FROM u GROUP BY {by}");
    (select, u.iter().map(|row| (row.time, of(row), Some(row.v))).collect())
}

/// Changes `rows` into the link's results.
fn draw_link(random: &mut StdRng, from: &str, (table, changes): (&str, &Changes), rows: &mut Vec<Row>) -> String {
    let (Column(by, of), Column(other, of_other)) = *[(K, G), (G, K)].choose(random).unwrap();
    let mut earlier = BTreeMap::new();
    match random.random_range(0..11) {
        0 => {
            rows.retain(|row| row.v % 7 != 0);
            format!("SELECT * FROM {from} WHERE v % 7 <> 0")
        }
        1 => {
            rows.iter_mut().for_each(|row| (row.k, row.g) = (row.g, row.k));
            format!("SELECT g AS k, k AS g, v FROM {from} PARTITION BY g")
        }
        2 | 3 => {
            for row in rows {
                let found = changes.iter().rfind(|&&(time, key, _)| time < row.time && key == of(row));
                let v = (row.v + found.and_then(|change| change.2).unwrap_or(1)) % 1000;
                *row = Row { k: of(row), g: of_other(row), v, time: row.time };
            }
            format!(
                "SELECT a.{by} AS k, a.{other} AS g, (a.v + IFNULL(b.v, 1)) % 1000 AS v FROM {from} a LEFT JOIN {table} b ON a.{by} = b.k"
            )
        }
        4 | 5 => {
            rows.retain(|row| earlier.insert(of(row), row.time).is_none_or(|last| row.time - last > 4000));
            format!("SELECT * FROM {from} DEDUPLICATE BY {by} WITHIN 4 SECONDS")
        }
        6 | 7 => sequences::draw_frame(random, from, Column(by, of), rows),
        8 => {
            let pattern = Pattern::draw(random, Column(by, of));
            *rows = pattern.results(rows).matches;
            pattern.select(from, "")
        }
        _ => {
            rows.iter_mut().for_each(|row| row.v = earlier.insert(of(row), row.v).unwrap_or(5));
            format!("SELECT k, g, IFNULL(LAG(v) OVER (PARTITION BY {by}), 5) AS v FROM {from}")
        }
    }
}

fn draw_end(random: &mut StdRng, from: &str, rows: &[Row]) -> (String, Expected) {
    let (Column(by, of), kind) = (*[K, G].choose(random).unwrap(), random.random_range(0..4));
    let (mut groups, mut sessions) = (BTreeMap::<Key, Vec<i64>>::new(), BTreeMap::<i64, Key>::new());
    for row in rows {
        let (value, mut values) = (of(row), Vec::new());
        let window = match kind {
            0 => vec![],
            1 | 2 => vec![row.time / 5000 * 5000],
            _ => {
                let open = sessions.get(&value).filter(|session| row.time - session.window[0] <= 6100);
                values = open.and_then(|session| groups.remove(session)).unwrap_or_default();
                vec![row.time, open.map_or(row.time, |session| session.window[1])]
            }
        };
        sessions.insert(value, Key { value, window: window.clone() });
        groups.entry(Key { value, window }).or_insert(values).push(row.v);
    }
    let (list, sum) = ("COLLECT_LIST(v) AS v", "COUNT(*) AS n, SUM(v) AS v");
    let (columns, window, emit) = [
        (list, "", "CHANGES"),
        (sum, "WINDOW TUMBLING (SIZE 5 SECONDS, GRACE PERIOD 0 SECONDS)", "CHANGES"),
        (sum, "WINDOW TUMBLING (SIZE 5 SECONDS, GRACE PERIOD 0 SECONDS)", "FINAL"),
        (sum, "WINDOW SESSION (6100 MILLISECONDS, GRACE PERIOD 0 SECONDS)", "CHANGES"),
    ][kind];
    let row = |values: Vec<i64>| -> Json {
        if columns == list { json!({"V": values}) } else { json!({"N": values.len(), "V": values.iter().sum::<i64>()}) }
    };
    let table = groups.into_iter().map(|(key, values)| (key, row(values))).collect();
    let expected = if emit == "FINAL" { Expected::FinalWindows(table) } else { Expected::Table(table) };
    (format!("SELECT {by}, {columns} FROM {from} {window} GROUP BY {by} EMIT {emit}"), expected)
}
