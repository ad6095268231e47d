//! The cursors of one partition, and which fetch serves each.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_formats::Formats;
use freshet_log::{Fetched, TopicPartition, Waker};
use freshet_types::Offset;
use parking_lot::Mutex;

use super::fetch::Fetch;
use super::readers::{READERS, Readers};
use super::rows::Decodings;
use super::{Portion, Reading};
use crate::{Error, Result};

pub(super) struct Partition {
    at: TopicPartition,
    readers: Arc<Mutex<Readers>>,
    /// For each reader.
    fetches: [Option<Fetch>; READERS],
    cursors: BTreeMap<u64, Place>,
    last_cursor: u64,
    decodings: Decodings,
    /// Another topic has taken its topic's name.
    is_gone: bool,
}

struct Place {
    position: Offset,
    /// The one that it last took from.
    fetch: Option<usize>,
    decoding: Option<usize>,
    waker: Waker,
}

impl Partition {
    pub fn new(at: TopicPartition, readers: Arc<Mutex<Readers>>, formats: Formats) -> Partition {
        let (fetches, cursors, decodings) = (Default::default(), BTreeMap::new(), Decodings::new(formats));
        Partition { at, readers, fetches, cursors, last_cursor: 0, decodings, is_gone: false }
    }

    pub fn add_cursor(&mut self, position: Offset, reading: Option<Reading>, waker: Waker) -> u64 {
        let decoding = reading.map(|reading| self.decodings.add_reader(reading));
        self.last_cursor += 1;
        self.cursors.insert(self.last_cursor, Place { position, fetch: None, decoding, waker });
        self.last_cursor
    }

    pub fn remove_cursor(&mut self, id: u64) {
        self.detach(id);
        self.cursors.remove(&id).and_then(|place| place.decoding).inspect(|&it| self.decodings.remove_reader(it));
    }

    pub fn detach(&mut self, id: u64) {
        if let Some(number) = self.place(id).fetch.take() {
            self.fetches[number].iter_mut().for_each(|fetch| fetch.cursors -= 1);
            self.fetches[number].take_if(|fetch| fetch.cursors == 0);
        }
    }

    pub fn take(&mut self, id: u64) -> Result<Portion> {
        if self.is_gone {
            return Err(Error::TopicRecreated(self.at.topic.clone()));
        }
        let (from, waker) = (self.place(id).position, self.place(id).waker.clone());
        let number = self.attach(id, from)?;
        let mut portion = Portion { records: None, rows: None, fetched: Fetched { position: from, caught_up: false } };
        let needs_more = self.fetch(number).batch_from(from).is_none();
        if needs_more {
            // Before it asks, so that no call from the reader is missed.
            self.fetch(number).signal.waiters.add(&waker);
            if self.fetch(number).may_have_more() {
                self.drop_taken(number);
                if let Err(error) = self.fetch(number).extend() {
                    // One that only waits for the fetch to come its way is not at fault.
                    let is_own = self.fetch(number).holds(from);
                    self.close_fetch(number);
                    return if is_own { Err(error.into()) } else { Ok(portion) };
                }
            }
        }
        let Partition { fetches, cursors, decodings, at, .. } = self;
        let fetch = fetches[number].as_mut().expect("it has been attached");
        let place = cursors.get_mut(&id).expect("a cursor has a place");
        let (mut fetched, is_shared, has_more) = (fetch.fetched, fetch.cursors > 1, fetch.may_have_more());
        // What the reader told another cursor may be out of date.
        fetched.caught_up &= needs_more || !has_more;
        match fetch.batch_from(from) {
            Some(kept) => {
                portion.rows = place.decoding.and_then(|it| decodings.rows(it, kept, is_shared, at.partition));
                portion.records = Some((kept.batch.clone(), kept.batch.first_from(from)));
                portion.fetched = if kept.end == fetched.position {
                    fetched
                } else {
                    Fetched { position: kept.end, ..portion.fetched }
                };
            }
            None if has_more => waker(),
            None if fetched.position >= from => portion.fetched = fetched,
            None => {}
        }
        place.position = portion.fetched.position;
        Ok(portion)
    }

    pub fn known_end(&self) -> Option<Offset> {
        self.fetches.iter().flatten().filter_map(Fetch::known_end).max()
    }

    pub fn tend(&mut self) {
        let open = Vec::from_iter((0..READERS).filter(|&number| self.fetches[number].is_some()));
        open.iter().for_each(|&number| self.drop_taken(number));
        // It begins again on the first reader, so that the others can be closed.
        if let [only] = open[..]
            && only > 0
            && self.fetch(only).fetched.caught_up
        {
            self.close_fetch(only);
        }
    }

    pub fn close_fetches(&mut self, is_gone: bool) {
        self.is_gone |= is_gone;
        (0..READERS).for_each(|number| self.close_fetch(number));
    }

    /// Gives the cursor the fetch that is furthest ahead among those that hold its position, or else a new one.
    fn attach(&mut self, id: u64, from: Offset) -> Result<usize> {
        let open = || self.fetches.iter().enumerate().filter_map(|(number, fetch)| Some((number, fetch.as_ref()?)));
        let ahead = |&(number, fetch): &(usize, &Fetch)| (fetch.fetched.position, Reverse(number));
        let holding = open().filter(|(_, fetch)| fetch.holds(from)).max_by_key(ahead).map(|(number, _)| number);
        let coming = open().filter(|(_, fetch)| fetch.start <= from).max_by_key(ahead).map(|(number, _)| number);
        let hindmost = open().min_by_key(ahead).map_or(0, |(number, _)| number);
        let number = match (holding, self.fetches.iter().position(Option::is_none), coming) {
            (Some(number), ..) | (None, None, Some(number)) => number,
            (None, free, _) => {
                let number = free.unwrap_or(hindmost);
                self.close_fetch(number);
                self.fetches[number] = Some(Fetch::open(&self.readers, number, &self.at, from)?);
                number
            }
        };
        if self.place(id).fetch != Some(number) {
            self.detach(id);
            self.place(id).fetch = Some(number);
            self.fetch(number).cursors += 1;
        }
        Ok(number)
    }

    fn close_fetch(&mut self, number: usize) {
        if self.fetches[number].take().is_some() {
            self.cursors.values_mut().for_each(|place| _ = place.fetch.take_if(|it| *it == number));
        }
    }

    /// While there are two fetches, each keeps all it can, so that the cursors of one can find the other.
    fn drop_taken(&mut self, number: usize) {
        let is_alone = self.fetches.iter().flatten().count() == 1;
        if let Some(fetch) = self.fetches[number].as_mut().filter(|fetch| is_alone && fetch.has_batches()) {
            let waiting = self.cursors.values().map(|place| place.position).filter(|&position| position >= fetch.start);
            fetch.drop_before(waiting.min().unwrap_or(fetch.fetched.position));
        }
    }

    fn fetch(&mut self, number: usize) -> &mut Fetch {
        self.fetches[number].as_mut().expect("it is open")
    }

    fn place(&mut self, id: u64) -> &mut Place {
        self.cursors.get_mut(&id).expect("a cursor has a place")
    }
}
