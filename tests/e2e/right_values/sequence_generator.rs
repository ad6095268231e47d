//! Random patterns and rolling frames that mean the same to Freshet and to Flink SQL, on a stream `s (k, t, g, v)`.
//!
//! The differences in `docs/patterns.md` are avoided, and so is what Flink refuses. No variable takes a negative `v`.

use crate::harness::Random;

const VARIABLES: [&str; 4] = ["A", "B", "C", "D"];
const FIXED: [&str; 4] = ["", "", "", "{2}"];
const RELUCTANT: [&str; 3] = ["+?", "{2,}?", "{1,3}?"];
const GREEDY: [&str; 4] = ["+", "+", "{2,}", "{1,3}"];
const OPTIONAL: [&str; 3] = ["*", "*?", "?"];

pub struct SequenceGenerator(pub Random);

impl SequenceGenerator {
    fn below(&mut self, bound: usize) -> usize {
        self.0.below(bound as u64) as usize
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub fn frame(&mut self) -> String {
        let range = format!("RANGE BETWEEN INTERVAL '{}' SECOND", 1 + self.below(40));
        let starts =
            [range.clone(), range, format!("ROWS BETWEEN {}", self.below(10)), "ROWS BETWEEN UNBOUNDED".into()];
        let partition = self.pick(&["PARTITION BY k", "PARTITION BY g", "PARTITION BY k, g", ""]);
        let over = format!("OVER ({partition} ORDER BY ROWTIME {} PRECEDING AND CURRENT ROW)", self.pick(&starts));
        let aggregates = [
            format!("COUNT(*) {over}"),
            format!("COUNT(v) {over}"),
            format!("COUNT(DISTINCT v % 5) {over}"),
            format!("COALESCE(SUM(v) {over}, 0)"),
            format!("AVG(CAST(v AS DOUBLE)) {over}"),
            format!("MIN(v) {over}"),
            format!("MAX(v) {over}"),
            format!("FIRST_VALUE(t) {over}"),
            format!("LAST_VALUE(t) {over}"),
        ];
        let [x, y, z] = [(); 3].map(|()| self.pick(&aggregates));
        format!("SELECT k, t, {x} AS x, {y} AS y, {z} AS z FROM s")
    }

    pub fn pattern(&mut self) -> String {
        let quantifiers = self.quantifiers();
        let variables = &VARIABLES[..quantifiers.len()];
        let pattern = Vec::from_iter(variables.iter().zip(&quantifiers).map(|(name, times)| format!("{name}{times}")));
        let measures = Vec::from_iter(variables.iter().map(|name| self.measures(name)));
        let definitions = self.definitions(&quantifiers);
        // Flink fails on a skip to a row that the match lacks, or to its first.
        let required = variables.iter().zip(&quantifiers).filter(|(_, times)| !OPTIONAL.contains(times));
        let mut skips = ["PAST LAST ROW", "PAST LAST ROW", "TO NEXT ROW"].map(str::to_owned).to_vec();
        skips.extend(required.skip(1).map(|(name, _)| format!("TO {} {name}", self.pick(&["FIRST", "LAST"]))));
        let within = format!("WITHIN INTERVAL '{}' SECOND", 4 + self.below(27));
        format!(
            "SELECT * FROM s MATCH_RECOGNIZE (PARTITION BY {} ORDER BY ROWTIME MEASURES {} ONE ROW PER MATCH \
             AFTER MATCH SKIP {} PATTERN ({}) {} DEFINE {})",
            self.pick(&["k", "g"]),
            measures.join(", "),
            self.pick(&skips),
            pattern.join(" "),
            self.pick(&["", &within]),
            definitions.join(", ")
        )
    }

    /// Flink refuses a greedy or optional one at the end, and an optional one after a greedy one.
    fn quantifiers(&mut self) -> Vec<&'static str> {
        let (count, mut chosen) = (1 + self.below(VARIABLES.len()), Vec::new());
        while chosen.len() < count {
            let mut choices = [&FIXED[..], &RELUCTANT].concat();
            if chosen.len() + 1 < count {
                choices.extend(GREEDY);
                choices.extend(OPTIONAL.into_iter().filter(|_| chosen.last().is_none_or(|last| FIXED.contains(last))));
            }
            chosen.push(self.pick(&choices));
        }
        chosen
    }

    /// A variable that repeats takes even values if the next takes odd ones, so that rows can be divided in only one way.
    /// A reluctant one needs no such rule if it is the only one.
    fn definitions(&mut self, quantifiers: &[&str]) -> Vec<String> {
        let open = Vec::from_iter(quantifiers.iter().filter(|times| !FIXED.contains(times)));
        let may_overlap = matches!(open[..], [only] if RELUCTANT.contains(only) || *only == "*?");
        let (mut definitions, mut follows_open, mut parity) = (Vec::new(), false, 0);
        for (position, (own, times)) in VARIABLES.iter().zip(quantifiers).enumerate() {
            let (is_open, earlier) = (!may_overlap && !FIXED.contains(times), self.pick(&VARIABLES[..=position]));
            let condition = self.pick(&[
                "TRUE".to_owned(),
                format!("{own}.v < 70"),
                format!("{own}.v > 25"),
                format!("{own}.v % 3 > 0"),
                format!("SUM({own}.v) < 150"),
                format!("COUNT({own}.v) < 3"),
                format!("LAST({own}.v, 1) IS NULL OR {own}.v > LAST({own}.v, 1)"),
                format!("{earlier}.v IS NULL OR {own}.v >= {earlier}.v"),
                format!("FIRST({earlier}.v) IS NULL OR {own}.v <= FIRST({earlier}.v) + 20"),
            ]);
            let own_rows = if is_open || follows_open { format!("{own}.v % 2 = {parity} AND ") } else { String::new() };
            definitions.push(format!("{own} AS {own}.v >= 0 AND {own_rows}({condition})"));
            (follows_open, parity) = (is_open, 1 - parity);
        }
        definitions
    }

    fn measures(&mut self, name: &str) -> String {
        let value =
            self.pick(&["#.v", "LAST(#.v, 1)", "FIRST(#.v, 1)", "MAX(#.v)", "MIN(#.v)", "COALESCE(SUM(#.v), 0)"]);
        format!("FIRST(#.t) AS #_began, COUNT(#.v) AS #_count, {value} AS #_value").replace('#', name)
    }
}
