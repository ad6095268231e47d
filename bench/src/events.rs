//! The input: page views that are a function of their number, so that any output can be checked without keeping it.

pub const TOPIC: &str = "events";
pub const PARTITIONS: i32 = 4;
pub const COLUMNS: &str = "id STRING KEY, userid STRING, page STRING, country STRING, millis INT, created BIGINT";

const SEED: u64 = 0x5eed;
const USERS: u64 = 10_000;
const COUNTRIES: [&str; 6] = ["Brazil", "Germany", "India", "Japan", "Nigeria", "Norway"];
const FIRST_TIME: u64 = 1_700_000_000_000;

pub struct Event {
    pub user: String,
    page: u64,
    country: &'static str,
    /// From 0 to 999.
    pub millis: u64,
    pub created: u64,
}

/// Input has the names that people write, and SQL's output has them in capitals.
#[derive(Clone, Copy)]
pub enum Names {
    Lower,
    Upper,
}

impl Event {
    /// Events are a millisecond apart.
    pub fn number(id: u64) -> Event {
        let random = |field: u64| split_mix(SEED + id * 4 + field);
        Event {
            user: format!("user-{}", random(0) % USERS),
            page: random(1) % 100_000,
            country: COUNTRIES[random(2) as usize % COUNTRIES.len()],
            millis: random(3) % 1000,
            created: FIRST_TIME + id,
        }
    }

    pub fn json(&self, names: Names) -> String {
        let Event { user, page, country, millis, created } = self;
        let [a, b, c, d, e] = match names {
            Names::Lower => ["userid", "page", "country", "millis", "created"],
            Names::Upper => ["USERID", "PAGE", "COUNTRY", "MILLIS", "CREATED"],
        };
        format!(r#"{{"{a}":"{user}","{b}":"/catalog/items/{page}","{c}":"{country}","{d}":{millis},"{e}":{created}}}"#)
    }
}

/// The `index`th number of the SplitMix64 sequence.
fn split_mix(index: u64) -> u64 {
    let x = index.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}
