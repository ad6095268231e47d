//! Functions that misbehave on request, and one that takes every type.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};

use freshet_udf::{Bytes, Decimal, Map};

/// A call that dies leaves this set, so an instance that is used after a trap gives itself away.
static IS_BUSY: AtomicBool = AtomicBool::new(false);

fn obey(order: &str) -> Result<i32, String> {
    assert!(!IS_BUSY.swap(true, Ordering::Relaxed));
    let result = match order {
        "panic" => panic!("as ordered"),
        "loop" => loop {
            black_box(());
        },
        "hoard" => Ok(black_box(Vec::<u8>::with_capacity(1 << 30)).len() as i32),
        "recurse" => Ok(recurse(0)),
        number => number.parse().map_err(|_| format!("{number} is no order")),
    };
    IS_BUSY.store(false, Ordering::Relaxed);
    result
}
freshet_udf::scalar!(obey);

fn recurse(depth: i32) -> i32 {
    if black_box(depth < 0) { 0 } else { black_box(recurse(depth + 1)) ^ depth }
}

fn obey_twice(order: &str) -> Result<Vec<i32>, String> {
    obey(order).map(|number| vec![number; 2])
}
freshet_udf::table!(obey_twice);

freshet_udf::aggregate!(obedient_sum {
    initial: || 0,
    add: |sum: i32, order: &str| obey(order).map(|number| sum + number),
    merge: |a: i32, b: i32| a.checked_add(b).expect("the sum fits"),
    result: |sum: i32| sum,
});

type Everything = (bool, i64, Decimal, Bytes, Vec<Option<f64>>, Map<String, i32>, (i32, i32, i64));

fn echo(everything: Everything) -> Everything {
    everything
}
freshet_udf::scalar!(echo);

fn or_zero(number: Option<i32>) -> i32 {
    number.unwrap_or(0)
}
freshet_udf::scalar!(or_zero);
