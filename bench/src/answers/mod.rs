//! What each query must have written after the first `events` events, worked out plainly in memory.

mod pipeline;

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

pub use self::pipeline::{PIPELINE_OUTPUTS, pipeline};
use crate::encoding::{Cell, cells};
use crate::input::nexmark::{Auction, Bid, Person};
use crate::input::page_views::PageView;
use crate::input::{Record, stranger, time_of, visitor};

const WINDOW: u64 = 10_000;
const HOP: u64 = 2000;
const SESSION_GAP: u64 = 10_000;
const FRAME: u64 = 1000;
pub const FILTERS: usize = 50;
const MINUTE: u64 = 60_000;
const DAY: u64 = 86_400_000;

#[derive(Clone, Copy)]
pub struct Extent {
    pub events: u64,
    pub keys: u64,
}

pub type Emit<'a> = &'a mut dyn FnMut(Record);
pub type Answer = fn(Extent, Emit);

impl Extent {
    fn all<T>(self, at: fn(u64) -> Option<T>) -> impl Iterator<Item = T> {
        (0..self.events).filter_map(at)
    }

    fn bids_by_auction(self) -> impl Iterator<Item = Vec<Bid>> {
        let mut auctions = HashMap::<u64, Vec<Bid>>::new();
        self.all(Bid::at).for_each(|bid| auctions.entry(bid.auction).or_default().push(bid));
        auctions.into_values()
    }

    fn people(self) -> HashMap<u64, Person> {
        self.all(Person::at).map(|person| (person.id, person)).collect()
    }
}

/// For results whose key each engine encodes in its own way, and whose value repeats it.
fn keyless(value: Vec<Cell>) -> Record {
    Record::new([], value)
}

/// A JSON key of two columns, as it is compared.
fn with_pair(first: u64, second: u64, value: Vec<Cell>) -> Record {
    Record::new(format!("{first}|{second}"), value)
}

fn window_end(time: u64) -> u64 {
    time - time % WINDOW + WINDOW
}

pub fn q0(extent: Extent, emit: Emit) {
    extent.all(Bid::at).for_each(|bid| emit(Record::with_id(bid.auction, bid.value())));
}

pub fn q1(extent: Extent, emit: Emit) {
    for bid in extent.all(Bid::at) {
        emit(Record::with_id(bid.auction, cells![bid.bidder, Cell::Thousandths(bid.price * 908), bid.time, bid.extra]));
    }
}

pub fn q2(extent: Extent, emit: Emit) {
    for bid in extent.all(Bid::at).filter(|bid| bid.auction.is_multiple_of(123)) {
        emit(Record::with_id(bid.auction, cells![bid.price]));
    }
}

pub fn q3(extent: Extent, emit: Emit) {
    let people = extent.people();
    for auction in extent.all(Auction::at).filter(|auction| auction.category == 10) {
        let seller = &people[&auction.seller];
        if ["OR", "ID", "CA"].contains(&seller.state) {
            emit(Record::with_id(seller.id, cells![&*seller.name, seller.city, seller.state, auction.id]));
        }
    }
}

pub fn q4(extent: Extent, emit: Emit) {
    let auctions: HashMap<_, _> = extent.all(Auction::at).map(|one| (one.id, (one.expires, one.category))).collect();
    let mut winning = HashMap::<u64, u64>::new();
    for bid in extent.all(Bid::at).filter(|bid| bid.time <= auctions[&bid.auction].0) {
        let best = winning.entry(bid.auction).or_default();
        *best = bid.price.max(*best);
    }
    let mut categories = HashMap::<u64, (u64, u64)>::new();
    for (auction, price) in winning {
        let (sum, count) = categories.entry(auctions[&auction].1).or_default();
        (*sum, *count) = (*sum + price, *count + 1);
    }
    categories.into_iter().for_each(|(category, (sum, count))| emit(Record::with_id(category, cells![sum / count])));
}

pub fn q5(extent: Extent, emit: Emit) {
    let mut windows = HashMap::<u64, HashMap<u64, u64>>::new();
    for bid in extent.all(Bid::at) {
        for hops in 1..=WINDOW / HOP {
            *windows.entry(bid.time - bid.time % HOP + hops * HOP).or_default().entry(bid.auction).or_default() += 1;
        }
    }
    for (end, counts) in windows {
        let hottest = counts.into_iter().max_by_key(|&(auction, bids)| (bids, Reverse(auction)));
        hottest.into_iter().for_each(|(auction, bids)| emit(keyless(cells![end, auction, bids])));
    }
}

pub fn q7(extent: Extent, emit: Emit) {
    let mut highest = HashMap::<u64, Bid>::new();
    for bid in extent.all(Bid::at) {
        if highest.get(&window_end(bid.time)).is_none_or(|best| bid.price > best.price) {
            highest.insert(window_end(bid.time), bid);
        }
    }
    for (end, bid) in highest {
        emit(keyless(cells![end, bid.auction, bid.bidder, bid.price, bid.time, bid.extra]));
    }
}

pub fn q8(extent: Extent, emit: Emit) {
    let selling: HashSet<_> = extent.all(Auction::at).map(|one| (one.seller, window_end(one.time))).collect();
    for person in extent.all(Person::at).filter(|one| selling.contains(&(one.id, window_end(one.time)))) {
        emit(keyless(cells![window_end(person.time), person.id, person.name]));
    }
}

pub fn q11(extent: Extent, emit: Emit) {
    let mut times = HashMap::<u64, Vec<u64>>::new();
    extent.all(Bid::at).for_each(|bid| times.entry(bid.bidder).or_default().push(bid.time));
    for (bidder, times) in times {
        for session in times.chunk_by(|earlier, later| later - earlier <= SESSION_GAP) {
            emit(keyless(cells![session[session.len() - 1] + SESSION_GAP, session[0], bidder, session.len() as u64]));
        }
    }
}

pub fn q17(extent: Extent, emit: Emit) {
    let mut days = HashMap::<_, Vec<u64>>::new();
    extent.all(Bid::at).for_each(|bid| days.entry((bid.auction, bid.time / DAY * DAY)).or_default().push(bid.price));
    for ((auction, day), mut prices) in days {
        prices.sort_unstable();
        let below = |limit| prices.partition_point(|&price| price < limit) as u64;
        let (all, sum) = (prices.len() as u64, prices.iter().sum::<u64>());
        let (low, middle, high) = (below(10_000), below(1_000_000) - below(10_000), all - below(1_000_000));
        let (least, most) = (prices[0], prices[prices.len() - 1]);
        emit(keyless(cells![auction, day, all, low, middle, high, least, most, sum / all, sum]));
    }
}

pub fn q18(extent: Extent, emit: Emit) {
    let mut seen = HashSet::new();
    for bid in (0..extent.events).rev().filter_map(Bid::at).filter(|bid| seen.insert((bid.auction, bid.bidder))) {
        emit(with_pair(bid.auction, bid.bidder, cells![bid.price, bid.channel, bid.url, bid.time, bid.extra]));
    }
}

pub fn q19(extent: Extent, emit: Emit) {
    let mut auctions = HashMap::<u64, Vec<Bid>>::new();
    for bid in extent.all(Bid::at) {
        let top = auctions.entry(bid.auction).or_default();
        top.insert(top.partition_point(|other| other.price >= bid.price), bid);
        top.truncate(10);
    }
    for (rank, bid) in auctions.into_values().flat_map(|top| (1..).zip(top)) {
        emit(with_pair(bid.auction, rank, bid.value()));
    }
}

pub fn q20(extent: Extent, emit: Emit) {
    let wanted: HashMap<_, _> =
        extent.all(Auction::at).filter(|one| one.category == 10).map(|one| (one.id, one)).collect();
    for bid in extent.all(Bid::at) {
        if let Some(auction) = wanted.get(&bid.auction) {
            emit(Record::with_id(bid.auction, [bid.value(), auction.value()].concat()));
        }
    }
}

pub fn table_join(extent: Extent, emit: Emit) {
    let people = extent.people();
    for bid in extent.all(Bid::at) {
        let person = &people[&bid.bidder];
        emit(Record::with_id(bid.bidder, cells![bid.time, bid.auction, bid.price, &*person.name, person.city]));
    }
}

pub fn key_count(extent: Extent, emit: Emit) {
    let mut counts = vec![0_u32; extent.keys as usize];
    (0..extent.events).for_each(|event| counts[visitor(event, extent.keys) as usize] += 1);
    for (id, count) in (0..).zip(counts).filter(|&(_, count)| count > 0) {
        emit(Record::with_id(id, cells![u64::from(count)]));
    }
}

/// Three low bids, and then a high one.
pub fn pattern(extent: Extent, emit: Emit) {
    for bids in extent.bids_by_auction() {
        // A match ends in a bid that is not low, so no two overlap.
        for run in bids.windows(4).filter(|run| run[3].time - run[0].time < WINDOW) {
            let (lows, high) = (&run[..3], &run[3]);
            if lows.iter().all(|bid| bid.price < 100_000) && high.price >= 10_000_000 {
                let total: u64 = lows.iter().map(|bid| bid.price).sum();
                emit(Record::with_id(high.auction, cells![high.time, lows[0].time, total, high.bidder, high.price]));
            }
        }
    }
}

pub fn rolling(extent: Extent, emit: Emit) {
    for bids in extent.bids_by_auction() {
        for (position, bid) in bids.iter().enumerate() {
            let frame = &bids[bids.partition_point(|other| other.time + FRAME < bid.time)..=position];
            let total: u64 = frame.iter().map(|other| other.price).sum();
            emit(Record::with_id(bid.auction, cells![bid.time, bid.price, frame.len() as u64, total]));
        }
    }
}

pub fn new_sessions(extent: Extent, emit: Emit) {
    for event in 0..extent.events {
        emit(keyless(cells![time_of(event) + SESSION_GAP, time_of(event), stranger(event), 1]));
    }
}

pub fn fan_out(extent: Extent, emit: Emit) {
    extent
        .all(Bid::at)
        .for_each(|bid| emit(Record::with_id(bid.auction, bid.value()).to(bid.price as usize % FILTERS)));
}

fn page_views_where(extent: Extent, emit: Emit, keeps: fn(u64) -> bool) {
    for view in (0..extent.events).map(PageView::at).filter(|view| keeps(view.millis)) {
        emit(Record::new(view.id.to_string(), view.value()));
    }
}

pub fn filter(extent: Extent, emit: Emit) {
    page_views_where(extent, emit, |millis| millis >= 100);
}

pub fn distance_filter(extent: Extent, emit: Emit) {
    page_views_where(extent, emit, |millis| millis.abs_diff(500) >= 50);
}

/// Every change, not only the last.
pub fn windowed_count(extent: Extent, emit: Emit) {
    let mut counts = HashMap::<Vec<u8>, u64>::new();
    for view in (0..extent.events).map(PageView::at) {
        let key = [view.user.as_bytes(), &(view.time / MINUTE * MINUTE).to_be_bytes()].concat();
        let count = counts.entry(key.clone()).or_default();
        *count += 1;
        emit(Record::new(key, cells![*count]));
    }
}
