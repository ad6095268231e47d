//! The input: page views that are a function of their number, so that any output can be checked without keeping it.

pub const PARTITIONS: i32 = 4;
pub const COLUMNS: &str = "id STRING KEY, userid STRING, page STRING, country STRING, millis INT, created BIGINT";

/// Each run has an empty registry, so the schema made from [`COLUMNS`] gets id 1, for the input and the output.
const FRAMING: [u8; 5] = [0, 0, 0, 0, 1];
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

/// Each has an input topic of its own, with the same events.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Json,
    Avro,
    Protobuf,
}

impl Format {
    pub const ALL: [Format; 3] = [Format::Json, Format::Avro, Format::Protobuf];

    pub fn name(self) -> &'static str {
        match self {
            Format::Json => "JSON",
            Format::Avro => "AVRO",
            Format::Protobuf => "PROTOBUF",
        }
    }

    pub fn topic(self) -> &'static str {
        match self {
            Format::Json => "events",
            Format::Avro => "events-avro",
            Format::Protobuf => "events-protobuf",
        }
    }
}

/// JSON input has the names that people write, and SQL's output has them in capitals.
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

    pub fn bytes(&self, format: Format, names: Names) -> Vec<u8> {
        match format {
            Format::Json => self.json(names).into_bytes(),
            Format::Avro => self.avro(),
            Format::Protobuf => self.protobuf(),
        }
    }

    fn texts(&self) -> [String; 3] {
        [self.user.clone(), format!("/catalog/items/{}", self.page), self.country.to_owned()]
    }

    /// Each field is the second branch of a union with null. Zigzag doubles a number that is not negative.
    fn avro(&self) -> Vec<u8> {
        let mut out = FRAMING.to_vec();
        for text in self.texts() {
            push_varints([2, text.len() as u64 * 2], &mut out);
            out.extend(text.bytes());
        }
        push_varints([2, self.millis * 2, 2, self.created * 2], &mut out);
        out
    }

    /// The file's first message. A zero is left out.
    fn protobuf(&self) -> Vec<u8> {
        let mut out = [&FRAMING[..], &[0]].concat();
        for (field, text) in (1..).zip(self.texts()) {
            push_varints([field << 3 | 2, text.len() as u64], &mut out);
            out.extend(text.bytes());
        }
        for (field, number) in [(4, self.millis), (5, self.created)].into_iter().filter(|&(_, number)| number != 0) {
            push_varints([field << 3, number], &mut out);
        }
        out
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

fn push_varints(numbers: impl IntoIterator<Item = u64>, out: &mut Vec<u8>) {
    for mut number in numbers {
        while number >= 0x80 {
            out.push(number as u8 | 0x80);
            number >>= 7;
        }
        out.push(number as u8);
    }
}

/// The `index`th number of the SplitMix64 sequence.
fn split_mix(index: u64) -> u64 {
    let x = index.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}
