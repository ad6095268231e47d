//! Runs `edges.txt`, and checks that it takes each function to every edge that the function's signatures have.

use freshet_expr::{FunctionInfo, FunctionKind, TypePattern, function, functions};
use freshet_types::SqlType;

use crate::{aggregates, harness};

#[derive(Clone, Copy, Debug)]
enum Edge {
    Null,
    Empty,
    NonAscii,
    Overflow,
}

impl Edge {
    fn applies_to(self, function: &FunctionInfo) -> bool {
        let mut types = function.signatures.iter().flat_map(|signature| &signature.parameters).map(|one| &one.ty);
        match self {
            // `registry` holds the other functions to the common rule.
            Edge::Null => function.kind != FunctionKind::Scalar || function.description.contains("NULL"),
            _ => types.any(|ty| self.lies_in(ty)),
        }
    }

    fn lies_in(self, ty: &TypePattern) -> bool {
        use SqlType::*;
        match (self, ty) {
            (Edge::Empty, TypePattern::Array(_) | TypePattern::Map(..) | TypePattern::Exact(Bytes)) => true,
            (_, TypePattern::Array(inner) | TypePattern::Map(_, inner)) => self.lies_in(inner),
            (Edge::Overflow, _) => {
                matches!(ty, TypePattern::Decimal | TypePattern::Exact(Int | BigInt | Double | Date | Timestamp))
            }
            _ => matches!(ty, TypePattern::Exact(String) | TypePattern::Variable(_) | TypePattern::Any),
        }
    }

    fn is_met_by(self, call: &str) -> bool {
        let arguments = call.split_once('(').unwrap().1;
        let marks: &[&str] = match self {
            Edge::Null => &["NULL", "no_"],
            Edge::Empty => &["''", "empty", "[]", "MAP()"],
            Edge::NonAscii => return !arguments.is_ascii(),
            Edge::Overflow => &["214748364", "922337203685477580", "e308", "9999-12-31"],
        };
        marks.iter().any(|mark| arguments.contains(mark))
    }
}

/// The function, its call, and what is expected.
fn cases() -> impl Iterator<Item = (&'static FunctionInfo, &'static str, &'static str)> {
    include_str!("edges.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
        let (call, expected) = line.split_once(" ==> ").unwrap_or_else(|| panic!("no ==> in {line}"));
        (function(call.split('(').next().unwrap()).unwrap_or_else(|| panic!("no function in {line}")), call, expected)
    })
}

#[test]
fn every_function_has_a_case_for_each_of_its_edges() {
    let mut missing = Vec::new();
    for function in functions() {
        let calls: Vec<_> = cases().filter(|case| case.0.name == function.name).map(|case| case.1).collect();
        let edges = [Edge::Null, Edge::Empty, Edge::NonAscii, Edge::Overflow].into_iter();
        let unmet = edges.filter(|edge| edge.applies_to(function) && !calls.iter().any(|call| edge.is_met_by(call)));
        missing.extend(unmet.map(|edge| format!("{}: {edge:?}", function.name)));
    }
    assert!(missing.is_empty(), "add cases to edges.txt for\n{}", missing.join("\n"));
}

#[test]
fn scalar_functions() {
    let scalars = cases().filter(|(function, ..)| function.kind == FunctionKind::Scalar);
    harness::check(&scalars.map(|(_, call, expected)| format!("{call} ==> {expected}\n")).collect::<String>());
}

#[test]
fn aggregate_functions() {
    for (_, case, expected) in cases().filter(|(function, ..)| function.kind == FunctionKind::Aggregate) {
        let (call, rows) = case.split_once(" of ").unwrap();
        aggregates::check(call, rows, expected);
    }
}

#[test]
fn table_functions() {
    for (_, call, expected) in cases().filter(|(function, ..)| function.kind == FunctionKind::Table) {
        harness::check_rows(call, expected);
    }
}
