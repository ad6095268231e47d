//! Random rolling frames and patterns for a chain, each with its naive model.

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use crate::chain::{Column, Row};

/// Changes `rows` into the query's results.
pub fn draw_frame(random: &mut StdRng, from: &str, Column(by, of): Column, rows: &mut Vec<Row>) -> String {
    type Aggregate = (&'static str, fn(&[i64]) -> i64);
    let aggregates: [Aggregate; 3] = [
        ("SUM", |values| values.iter().sum()),
        ("MAX", |values| *values.iter().max().unwrap()),
        ("FIRST_VALUE", |values| values[0]),
    ];
    let (name, aggregate) = *aggregates.choose(random).unwrap();
    let (length, is_range) = (random.random_range(1..=12), random.random());
    let result = |(position, row): (usize, &Row)| {
        let earlier = rows[..=position].iter().rev().filter(|other| of(other) == of(row)).zip(0..);
        let frame = earlier
            .filter(|&(other, back)| if is_range { row.time - other.time <= length * 1000 } else { back <= length });
        let mut values = Vec::from_iter(frame.map(|(other, _)| other.v));
        values.reverse();
        Row { v: aggregate(&values) % 1000, ..*row }
    };
    *rows = rows.iter().enumerate().map(result).collect();
    let frame = if is_range { format!("RANGE INTERVAL '{length}' SECOND") } else { format!("ROWS {length}") };
    format!(
        "SELECT k, g, {name}(v) OVER (PARTITION BY {by} ORDER BY ROWTIME {frame} PRECEDING) % 1000 AS v FROM {from}"
    )
}

/// Some low values, and then a high one.
pub struct Pattern {
    by: Column,
    least_lows: usize,
    high: i64,
    within: i64,
}

#[derive(Default)]
pub struct Found {
    pub matches: Vec<Row>,
    pub timeouts: Vec<Row>,
    /// No later row of their own partition says that their time has come.
    pub last_timeouts: Vec<Row>,
}

impl Pattern {
    pub fn draw(random: &mut StdRng, by: Column) -> Pattern {
        let (least_lows, high) = (random.random_range(1..=2), random.random_range(400..700));
        Pattern { by, least_lows, high, within: random.random_range(10..60) * 300 }
    }

    pub fn select(&self, from: &str, timeouts: &str) -> String {
        let Pattern { by: Column(by, _), least_lows, high, within } = self;
        format!(
            "SELECT {by} AS k, first_g AS g, total % 1000 AS v FROM {from} MATCH_RECOGNIZE (PARTITION BY {by} ORDER BY ROWTIME \
             MEASURES FIRST(low.g) AS first_g, SUM(v) AS total {timeouts} PATTERN (low{{{least_lows},}} high) \
             WITHIN {within} MILLISECONDS DEFINE low AS v < {high}, high AS v >= {high})"
        )
    }

    pub fn results(&self, all: &[Row]) -> Found {
        let (mut all, of, mut found) = (all.to_vec(), self.by.1, Found::default());
        all.sort_by_key(of);
        for mut rows in all.chunk_by(|a, b| of(a) == of(b)) {
            while let [first, later @ ..] = rows {
                let deadline = first.time + self.within;
                let lows = rows.iter().take_while(|row| row.v < self.high && row.time < deadline).count();
                let result = |count: usize, time| Row {
                    k: of(first),
                    g: first.g,
                    v: rows[..count].iter().map(|row| row.v).sum::<i64>() % 1000,
                    time,
                };
                match rows.get(lows) {
                    None => found.last_timeouts.push(result(lows, deadline)),
                    Some(next) if next.time >= deadline => found.timeouts.push(result(lows, deadline)),
                    Some(next) if lows >= self.least_lows => {
                        found.matches.push(result(lows + 1, next.time));
                        rows = &rows[lows + 1..];
                        continue;
                    }
                    Some(_) => {}
                }
                rows = later;
            }
        }
        found.matches.sort_by_key(|row| row.time);
        found
    }
}
