//! `MATCH_RECOGNIZE` with random patterns, against a matcher that backtracks.

use std::collections::BTreeMap;
use std::fmt;

use freshet_engine::End;
use rand::prelude::*;
use serde_json::{Value as Json, json};

use crate::harness::*;

const VARIABLES: [&str; 3] = ["A", "B", "C"];
const PATTERNS: usize = 5;

enum Pattern {
    Variable(usize),
    Sequence(Vec<Pattern>),
    Choice(Vec<Pattern>),
    Repeat(Box<Pattern>, usize, Option<usize>, bool),
}

/// The rows of one partition, and the variables of those that a match has so far, from `start` on.
struct Partial<'p> {
    rows: &'p [&'p Input],
    start: usize,
    variables: Vec<usize>,
}

/// `#` stands for the variable. A row with a negative `v` meets none of them.
type Condition = (&'static str, fn(&Partial, usize) -> bool);

const CONDITIONS: [Condition; 6] = [
    ("TRUE", |_, _| true),
    ("#.v < 60", |partial, _| partial.last(None, 0) < Some(60)),
    ("v % 2 = 0", |partial, _| partial.last(None, 0).is_some_and(|v| v % 2 == 0)),
    ("#.v > PREV(#.v)", |partial, _| partial.before().is_some_and(|before| partial.last(None, 0) > Some(before))),
    ("SUM(#.v) < 120", |partial, own| partial.values(Some(own)).iter().sum::<i64>() < 120),
    ("LAST(A.v, 1) IS NULL OR v > LAST(A.v, 1)", |partial, _| partial.last(Some(0), 1) < partial.last(None, 0)),
];

const MEASURES: &str =
    "FIRST(ROWTIME) AS began, COUNT(*) AS n, A.v AS a, FIRST(B.v, 1) AS b, COUNT(C.*) AS c, MAX(v) AS high";

struct Trying {
    pattern: Pattern,
    conditions: [Condition; 3],
    skip: &'static str,
    within: Option<i64>,
    shows_timeouts: bool,
}

impl Partial<'_> {
    fn values(&self, variable: Option<usize>) -> Vec<i64> {
        let own = self
            .variables
            .iter()
            .zip(&self.rows[self.start..])
            .filter(|(of, _)| variable.is_none_or(|wanted| **of == wanted));
        own.map(|(_, row)| row.value["V"].as_i64().unwrap()).collect()
    }

    fn last(&self, variable: Option<usize>, back: usize) -> Option<i64> {
        self.values(variable).into_iter().rev().nth(back)
    }

    /// The value of the row before the last one, which need not be in the match.
    fn before(&self) -> Option<i64> {
        self.rows[(self.start + self.variables.len()).checked_sub(2)?].value["V"].as_i64()
    }

    fn measures(&self) -> Json {
        json!({"BEGAN": self.rows[self.start].time, "N": self.variables.len(), "A": self.last(Some(0), 0), "B": self.values(Some(1)).get(1), "C": self.values(Some(2)).len(), "HIGH": self.values(None).iter().max()})
    }
}

/// What is left to match, the next part last. A repeat has how often it has matched.
type Rest<'p> = Vec<(&'p Pattern, usize)>;

impl Trying {
    fn new(random: &mut StdRng) -> Trying {
        let mut parts = Vec::from_iter((0..3).map(|variable| match random.random_range(0..4) {
            0 => Pattern::Choice(vec![Pattern::Variable(variable), Pattern::Variable(random.random_range(0..3))]),
            1 => Pattern::Sequence(vec![Pattern::Variable(variable), Pattern::Variable(random.random_range(0..3))]),
            _ => Pattern::Variable(variable),
        }));
        let required = random.random_range(0..3);
        parts = Vec::from_iter(parts.into_iter().enumerate().map(|(position, part)| {
            let (min, max) =
                *[(1, Some(1)), (0, Some(1)), (0, None), (1, None), (2, Some(3)), (0, Some(2))].choose(random).unwrap();
            Pattern::Repeat(Box::new(part), min.max(usize::from(position == required)), max, random.random_ratio(2, 3))
        }));
        let within = random.random_ratio(2, 3).then(|| random.random_range(5..40) * 1000);
        Trying {
            pattern: Pattern::Sequence(parts),
            conditions: [(); 3].map(|()| *CONDITIONS.choose(random).unwrap()),
            skip: ["PAST LAST ROW", "PAST LAST ROW", "TO NEXT ROW", "TO FIRST B", "TO LAST C"].choose(random).unwrap(),
            shows_timeouts: within.is_some() && random.random(),
            within,
        }
    }

    fn clause(&self, partition: &str, grace: &str) -> String {
        let definitions = VARIABLES
            .iter()
            .zip(self.conditions)
            .map(|(name, (sql, _))| format!("{name} AS v >= 0 AND ({})", sql.replace('#', name)));
        format!("s MATCH_RECOGNIZE (PARTITION BY {partition} ORDER BY ROWTIME {grace} MEASURES {MEASURES} ONE ROW PER MATCH {}
                AFTER MATCH SKIP {} PATTERN {} {} DEFINE {})",
if self.shows_timeouts { "SHOW TIMEOUT MATCHES" } else { "" }, self.skip, self.pattern,
self.within.map(|millis| format!("WITHIN {millis} MILLISECONDS")).unwrap_or_default(), Vec::from_iter(definitions).join(", "))
    }

    /// Leaves the preferred match in `partial`. `timed_out` gets the first way that has run out of time.
    fn search(&self, mut rest: Rest, partial: &mut Partial, timed_out: &mut Option<Json>) -> bool {
        let Some((pattern, count)) = rest.pop() else { return true };
        let mut then =
            |more: &[(&Pattern, usize)], partial: &mut Partial| self.search([&rest, more].concat(), partial, timed_out);
        match pattern {
            Pattern::Sequence(parts) => then(&Vec::from_iter(parts.iter().rev().map(|part| (part, 0))), partial),
            Pattern::Choice(choices) => choices.iter().any(|choice| then(&[(choice, 0)], partial)),
            Pattern::Repeat(inner, min, max, is_greedy) => {
                [*is_greedy, !is_greedy].into_iter().any(|again| match again {
                    true => max.is_none_or(|max| count < max) && then(&[(pattern, count + 1), (inner, 0)], partial),
                    false => count >= *min && then(&[], partial),
                })
            }
            &Pattern::Variable(variable) => {
                let row = partial.rows[partial.start + partial.variables.len()];
                if self.within.is_some_and(|within| row.time >= partial.rows[partial.start].time + within) {
                    timed_out.get_or_insert_with(|| partial.measures());
                    return false;
                }
                partial.variables.push(variable);
                let is_match = partial.last(None, 0) >= Some(0)
                    && self.conditions[variable].1(partial, variable)
                    && then(&[], partial);
                partial.variables.truncate(partial.variables.len() - usize::from(!is_match));
                is_match
            }
        }
    }

    fn results(&self, rows: &[&Input]) -> Vec<Json> {
        let (mut results, mut start) = (Vec::new(), 0);
        while start < rows.len() {
            let (mut partial, mut timed_out) = (Partial { rows, start, variables: Vec::new() }, None);
            let is_match = self.search(vec![(&self.pattern, 0)], &mut partial, &mut timed_out);
            results.extend(if is_match { Some(partial.measures()) } else { timed_out.filter(|_| self.shows_timeouts) });
            let skipped = match self.skip {
                "PAST LAST ROW" => Some(partial.variables.len()),
                "TO FIRST B" => partial.variables.iter().position(|&variable| variable == 1),
                "TO LAST C" => partial.variables.iter().rposition(|&variable| variable == 2),
                _ => None,
            };
            start += skipped.unwrap_or(1).max(1);
        }
        results
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let listed = |parts: &[Pattern], between| Vec::from_iter(parts.iter().map(Pattern::to_string)).join(between);
        match self {
            Pattern::Variable(variable) => f.write_str(VARIABLES[*variable]),
            Pattern::Sequence(parts) => write!(f, "({})", listed(parts, " ")),
            Pattern::Choice(parts) => write!(f, "({})", listed(parts, " | ")),
            Pattern::Repeat(inner, min, max, is_greedy) => write!(
                f,
                "{inner}{{{min},{}}}{}",
                max.map(|max| max.to_string()).unwrap_or_default(),
                if *is_greedy { "" } else { "?" }
            ),
        }
    }
}

/// Rows with 8 keys and 4 groups. Each key and group ends in rows that end every match, and lets time pass.
fn inputs(random: &mut StdRng, disorder: i64) -> Vec<Input> {
    let input = |key: i64, group: i64, value: i64, time| Input {
        topic: "s",
        key: json!(key),
        value: json!({"G": group, "V": value}),
        time,
    };
    let mut inputs = Vec::from_iter((0..160).map(|position| {
        // A run of rows that all match makes the model take exponential time.
        let value = if random.random_ratio(1, 7) { -1 } else { random.random_range(0..100) };
        input(
            random.random_range(0..8),
            random.random_range(0..4),
            value,
            position * 1000 + random.random_range(0..=disorder),
        )
    }));
    inputs.extend((0..16).map(|last| input(last % 8, last % 4, -1, (1 + last / 8) * 1_000_000 + last)));
    inputs
}

fn check(partition: &str, disorder: i64, setting: &str) {
    for_each_new_trial(&declare("STREAM", "s"), |trial| {
        let tryings = Vec::from_iter((0..PATTERNS).map(|_| Trying::new(&mut trial.random)));
        let clauses = Vec::from_iter(
            tryings.iter().map(|trying| trying.clause(partition, &format!("GRACE PERIOD {disorder} MILLISECONDS"))),
        );
        let queries =
            clauses.iter().zip(0..).map(|(clause, n)| format!("CREATE STREAM m{n} AS SELECT * FROM {clause};"));
        trial.server.run(&(setting.to_owned() + &String::from_iter(queries)));
        let inputs = inputs(&mut trial.random, disorder);
        trial.feed(&inputs);
        let mut partitions = BTreeMap::<i64, Vec<&Input>>::new();
        for row in &inputs {
            partitions
                .entry(if partition == "k" { &row.key } else { &row.value["G"] }.as_i64().unwrap())
                .or_default()
                .push(row);
        }
        partitions.values_mut().for_each(|rows| rows.sort_by_key(|row| row.time));
        for (n, (trying, clause)) in tryings.iter().zip(&clauses).enumerate() {
            let expected = Vec::from_iter(
                partitions
                    .iter()
                    .flat_map(|(key, rows)| trying.results(rows).into_iter().map(move |row| (json!(key), row))),
            );
            assert_eq!(trial.server.stream(&format!("M{n}")), sorted(expected.clone()), "{clause}");
            let as_pulled = |(key, row): &(Json, Json)| {
                ["BEGAN", "N", "A", "B", "C", "HIGH"]
                    .iter()
                    .fold(key.to_string(), |text, name| format!("{text},{}", row[name]))
            };
            let mut pulled = Vec::from_iter(expected.iter().map(as_pulled));
            pulled.sort();
            assert_eq!(trial.server.pull(&format!("SELECT * FROM {clause};")), pulled, "{clause}");
        }
    });
}

#[test]
fn rows_out_of_order_within_the_grace_period_match_the_model() {
    check("k", 20_000, "");
}

#[test]
fn rows_from_several_partitions_match_the_model_in_the_smallest_transactions() {
    check("g", 0, "SET 'freshet.transaction.max.bytes'='1';");
}

fn with_values(values: impl Iterator<Item = (i64, i64)>) -> Server {
    let server = Server::new();
    server.run(&declare("STREAM", "s").replace("{P}", "2"));
    server.write_batch(&Vec::from_iter(values.map(|(time, v)| Input {
        topic: "s",
        key: json!(1),
        value: json!({"V": v}),
        time,
    })));
    server
}

#[test]
fn a_row_behind_its_partition_is_dropped_and_counted() {
    let server = with_values([(10, 1), (5, 2), (11, 3)].into_iter());
    server.run("CREATE STREAM m AS SELECT * FROM s MATCH_RECOGNIZE (PARTITION BY k ORDER BY ROWTIME MEASURES b.v AS v PATTERN (a b));");
    assert_eq!(server.stream("M"), [r#"1 {"V":3}"#]);
    assert_eq!(server.queries()[0].activity.skipped.iter().map(|(_, count)| count).sum::<u64>(), 1);
}

#[test]
fn partial_matches_are_bounded() {
    let server = with_values((0..40).map(|time| (time, time)));
    let query = |condition| {
        format!(
            "SELECT * FROM s MATCH_RECOGNIZE (ORDER BY ROWTIME MEASURES COUNT(*) AS n PATTERN ((a | b)+ c) DEFINE c AS {condition});"
        )
    };
    assert_eq!(server.pull(&query("v = 39")), ["40"]);
    // Each way to divide the rows between the two gives another list.
    let end = server.open(&query("ARRAY_LENGTH(ARRAY_AGG(a.v)) < 0")).next();
    assert!(matches!(&end, Err(End::Failed(why)) if why.contains("more than 10000 partial matches")), "{end:?}");
}

#[test]
fn a_wrong_pattern_says_why() {
    let server = with_values([].into_iter());
    for (clause, cause) in [
        ("ORDER BY v MEASURES a.v AS x PATTERN (a)", "ORDER BY ROWTIME"),
        ("PARTITION BY g + 1 ORDER BY ROWTIME MEASURES a.v AS x PATTERN (a)", "partitioned by columns"),
        ("ORDER BY ROWTIME MEASURES b.v AS x PATTERN (a)", "no variable B"),
        ("ORDER BY ROWTIME MEASURES a.w AS x PATTERN (a)", "no column W"),
        ("ORDER BY ROWTIME MEASURES SUM(a.v + b.v) AS x PATTERN (a b)", "only one variable"),
        ("ORDER BY ROWTIME MEASURES a.v AS x PATTERN (a*)", "at least one row"),
        ("ORDER BY ROWTIME MEASURES a.v AS x PATTERN (a (b?)+)", "what a quantifier repeats"),
        ("ORDER BY ROWTIME MEASURES a.v AS x PATTERN ((a{900}){900})", "at most 1000"),
        ("ORDER BY ROWTIME MEASURES a.v AS x PATTERN (a{3,2})", "upper bound"),
        ("ORDER BY ROWTIME MEASURES a.v AS x SHOW TIMEOUT MATCHES PATTERN (a)", "needs a WITHIN"),
        ("ORDER BY ROWTIME MEASURES a.v AS x ALL ROWS PER MATCH PATTERN (a)", "only one row"),
        ("ORDER BY ROWTIME MEASURES a.v AS x PATTERN (a) DEFINE a AS v", "must be BOOLEAN"),
        ("ORDER BY ROWTIME MEASURES a.v AS x PATTERN (a) DEFINE a AS TRUE, a AS TRUE", "defined twice"),
    ] {
        let message =
            server.refusal(&format!("CREATE STREAM m AS SELECT * FROM s MATCH_RECOGNIZE ({clause});")).message;
        assert!(message.contains(cause) && message.contains('^'), "{clause}\n{message}");
    }
}
