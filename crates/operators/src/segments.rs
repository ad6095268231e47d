//! The key layout of stores whose entries expire: `segment, key, time`.
//!
//! A segment is a stretch of time. With it in front, expired entries are one range at the start of the store, while
//! the entries of one key still lie together within each of the few live segments.

use std::ops::{ControlFlow, RangeInclusive};

use freshet_plan::Keys;
use freshet_state::{Scan, Visitor};
use freshet_types::codec::Corrupt;
use freshet_types::key_codec::{read_i64, read_key, time_key, write_i64};
use freshet_types::{Arena, Millis, Timestamp, Value};

const SHORTEST_SEGMENT: Millis = Millis(60_000);

pub(crate) struct Segments {
    length: i64,
}

impl Segments {
    pub fn new(retention: Millis) -> Segments {
        Segments { length: (retention.0 / 2).max(SHORTEST_SEGMENT.0) }
    }

    /// What begins the store keys at `time`.
    #[inline]
    pub fn of(&self, time: Timestamp) -> [u8; 8] {
        time_key(Timestamp(self.segment(time)))
    }

    /// The same for each segment that holds some of `times`.
    #[inline]
    pub fn covering(&self, times: RangeInclusive<Timestamp>) -> impl Iterator<Item = [u8; 8]> + use<> {
        let segments = (self.segment(*times.start())..=self.segment(*times.end())).filter(move |_| !times.is_empty());
        segments.map(|segment| time_key(Timestamp(segment)))
    }

    /// The store key for `key` at `time`.
    #[inline]
    pub fn key<'o>(&self, key: &[u8], time: Timestamp, out: &'o mut Vec<u8>) -> &'o mut Vec<u8> {
        write_key(self.segment(time), key, time, out)
    }

    /// The key and the time in a store key.
    pub fn read<'a>(mut stored: &[u8], arena: &'a Arena) -> Result<(&'a [Value<'a>], Timestamp), Corrupt> {
        read_i64(&mut stored)?;
        Ok((read_key(&mut stored, arena)?, Timestamp(read_i64(&mut stored)?)))
    }

    /// The store key below which every entry is older than `time`.
    pub fn older_than<'o>(&self, time: Timestamp, out: &'o mut Vec<u8>) -> &'o [u8] {
        out.clear();
        write_i64(self.segment(time), out);
        out
    }

    /// Visits the entries of `key` within `times`, in order of time.
    fn scan(
        &self,
        store: &dyn Scan,
        key: &[u8],
        times: RangeInclusive<Timestamp>,
        visit: Visitor,
    ) -> freshet_state::Result<()> {
        let (mut segment, last) = (self.segment(*times.start()), self.segment(*times.end()));
        let (mut from, mut until) = (Vec::new(), Vec::new());
        let mut flow = ControlFlow::Continue(());
        while !times.is_empty() && segment <= last && flow.is_continue() {
            write_key(segment, key, *times.start(), &mut from);
            write_key(segment, key, *times.end(), &mut until).push(u8::MAX);
            store.scan(&from, &until, &mut |key, value| {
                flow = visit(key, value);
                flow
            })?;
            // One far-future timestamp can put any number of empty segments in the way.
            segment = if last - segment > 3 { first_used_segment(store, segment + 1)? } else { segment + 1 };
        }
        Ok(())
    }

    /// As [`Segments::scan`], for one key or a range of them.
    pub fn scan_any(
        &self,
        store: &dyn Scan,
        keys: &Keys,
        times: RangeInclusive<Timestamp>,
        visit: Visitor,
    ) -> freshet_state::Result<()> {
        let (from, until) = match keys {
            Keys::One(key) => return self.scan(store, key, times, visit),
            Keys::Range { from, until } => (from, until),
        };
        let (mut segment, mut flow) = (self.segment(*times.start()), ControlFlow::Continue(()));
        while segment <= self.segment(*times.end()) && flow.is_continue() {
            let mut prefix = Vec::new();
            write_i64(segment, &mut prefix);
            store.scan(&[&prefix[..], from].concat(), &[&prefix[..], until].concat(), &mut |key, value| {
                let time = read_i64(&mut &key[key.len().saturating_sub(size_of::<i64>())..]);
                if time.is_ok_and(|time| times.contains(&Timestamp(time))) {
                    flow = visit(key, value);
                }
                flow
            })?;
            segment = first_used_segment(store, segment + 1)?;
        }
        Ok(())
    }

    #[inline]
    fn segment(&self, time: Timestamp) -> i64 {
        time.0.div_euclid(self.length)
    }
}

#[inline]
fn write_key<'o>(segment: i64, key: &[u8], time: Timestamp, out: &'o mut Vec<u8>) -> &'o mut Vec<u8> {
    out.clear();
    write_i64(segment, out);
    out.extend_from_slice(key);
    write_i64(time.0, out);
    out
}

fn first_used_segment(store: &dyn Scan, from_segment: i64) -> freshet_state::Result<i64> {
    let (mut from, mut found) = (Vec::new(), Ok(i64::MAX));
    write_i64(from_segment, &mut from);
    store.scan(&from, b"", &mut |mut key, _| {
        found = read_i64(&mut key);
        ControlFlow::Break(())
    })?;
    Ok(found?)
}
