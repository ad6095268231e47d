//! Seeded tests. Each failure names its seed.

use freshet_formats::*;
use freshet_types::{Arena, Field, SqlType, Value};
use rand::prelude::*;

use crate::generate::{self, pick};
use crate::harness::*;
use crate::plain_json;

fn seeds(count: u64) -> impl Iterator<Item = (u64, StdRng)> {
    (0..count).map(|seed| (seed, StdRng::seed_from_u64(seed)))
}

fn any_layout(rng: &mut StdRng) -> (Encoding, Vec<Field>) {
    let mut encoding = Encoding::new(pick(rng, &[Format::Json, Format::Delimited, Format::Kafka]));
    let columns = match encoding.format {
        Format::Json => generate::fields(rng, generate::any_type),
        Format::Delimited => {
            encoding.delimiter = Some(pick(rng, &[',', '|', '\t', ' ', '-', '§']));
            generate::fields(rng, generate::scalar_type)
        }
        _ => {
            use SqlType::*;
            vec![Field::new("A", pick(rng, &[Int, BigInt, Double, String, Bytes]))]
        }
    };
    encoding.unwrapped = columns.len() == 1 && rng.random();
    (encoding, columns)
}

#[test]
fn every_format_round_trips_every_type_it_holds() {
    for (seed, mut rng) in seeds(20_000) {
        let (arena, (encoding, columns)) = (Arena::new(), any_layout(&mut rng));
        // DELIMITED cannot tell empty from null.
        let row = generate::row(&mut rng, &columns, usize::from(encoding.format == Format::Delimited), &arena);
        match encode(&encoding, &columns, &row) {
            Some(bytes) => assert_eq!(decode(&encoding, &columns, &bytes, &arena), Ok(Some(row)), "seed {seed}"),
            None => assert_eq!(row, [Value::Null], "seed {seed}"),
        }
    }
}

#[test]
fn damaged_records_are_judged_alike_whichever_columns_are_wanted() {
    for (seed, mut rng) in seeds(20_000) {
        let (arena, (encoding, columns)) = (Arena::new(), any_layout(&mut rng));
        let mut bytes = encode(&encoding, &columns, &generate::row(&mut rng, &columns, 0, &arena)).unwrap_or_default();
        (0..rng.random_range(0..4)).for_each(|_| generate::damage(&mut rng, &mut bytes));
        let wanted: Vec<bool> = columns.iter().map(|_| rng.random()).collect();
        let mask = |row: Vec<_>| {
            row.into_iter().zip(&wanted).map(|(v, &wanted)| if wanted { v } else { Value::Null }).collect()
        };
        let expected = decode(&encoding, &columns, &bytes, &arena).map(|row| row.map(mask));
        let found = run(&mut *decoder(&encoding, &columns, &wanted), columns.len(), &bytes, &arena);
        assert_eq!(found, expected, "seed {seed}");
    }
}

/// An object that has most columns, under names in any case, and now and then a value of another type.
fn sloppy_object(rng: &mut StdRng, columns: &[Field]) -> Vec<u8> {
    let (arena, mut members) = (Arena::new(), Vec::new());
    for column in columns.iter().chain([&Field::new("OTHER", generate::any_type(rng))]) {
        let ty = if rng.random_ratio(1, 8) { generate::any_type(rng) } else { column.ty.clone() };
        let name = if rng.random_ratio(1, 4) { column.name.to_lowercase() } else { column.name.clone() };
        let mut text = Vec::new();
        json::write_value(&generate::value(rng, &ty, 0, &arena), &ty, &mut text);
        let mut value: serde_json::Value = serde_json::from_slice(&text).unwrap();
        if value.is_number() && rng.random_ratio(1, 4) {
            value = value.to_string().into();
        }
        if rng.random_ratio(7, 8) {
            members.push((name, value));
        }
    }
    if rng.random_ratio(1, 4) {
        members.shuffle(rng);
    }
    let object: serde_json::Value = members.into_iter().collect();
    if rng.random_ratio(1, 4) { format!("{object:#}") } else { object.to_string() }.into_bytes()
}

#[test]
fn the_json_scanner_agrees_with_the_plain_decoder() {
    let (encoding, mut verdicts) = (Encoding::new(Format::Json), [0, 0]);
    for (seed, mut rng) in seeds(1500) {
        let columns = generate::fields(&mut rng, generate::any_type);
        // One decoder for many records, since it learns from each.
        let mut decoder = decoder(&encoding, &columns, &vec![true; columns.len()]);
        for _ in 0..20 {
            let (arena, mut bytes) = (Arena::new(), sloppy_object(&mut rng, &columns));
            if rng.random_ratio(1, 3) {
                generate::damage(&mut rng, &mut bytes);
            }
            let text = String::from_utf8_lossy(&bytes);
            // The plain decoder would write out every zero of a long exponent.
            if bytes.windows(5).any(|w| w[0] | 0x20 == b'e' && w[1..].iter().all(|b| b"+-0123456789".contains(b))) {
                continue;
            }
            let found = run(&mut *decoder, columns.len(), &bytes, &arena).ok().flatten();
            let expected = plain_json::decode(&columns, &bytes, &arena);
            // `serde_json` respells the exponent of a number that is read as a STRING.
            let shown = |row: &Option<Vec<Value>>| format!("{row:?}").replace('E', "e").replace("e+", "e");
            assert!(
                found == expected || shown(&found) == shown(&expected),
                "seed {seed}: {text}\n{found:?}\n{expected:?}"
            );
            verdicts[usize::from(found.is_some())] += 1;
        }
    }
    assert!(verdicts.iter().all(|&count| count > 5000), "{verdicts:?}");
}

#[test]
fn times_as_text_agree_with_jiff() {
    let (encoding, arena) = (Encoding { unwrapped: true, ..Encoding::new(Format::Json) }, Arena::new());
    for (seed, mut rng) in seeds(10_000) {
        let millis = rng.random_range(-62_000_000_000_000..253_000_000_000_000);
        let mut text = Vec::new();
        json::write_rest_value(&Value::Timestamp(millis), &SqlType::Timestamp, &mut text);
        let expected = format!("\"{:.3}\"", jiff::Timestamp::from_millisecond(millis).unwrap()).replace('Z', "");
        assert_eq!(String::from_utf8_lossy(&text), expected, "seed {seed}");
        let read = decode(&encoding, &[Field::new("T", SqlType::Timestamp)], &text, &arena);
        assert_eq!(read, Ok(Some(vec![Value::Timestamp(millis)])), "seed {seed}");
    }
}
