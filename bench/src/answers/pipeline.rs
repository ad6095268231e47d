//! The twelve results of `queries/freshet/pipeline.sql`, in its order.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::{Emit, Extent, HOP, MINUTE, WINDOW, keyless, window_end, with_pair};
use crate::encoding::cells;
use crate::input::Record;
use crate::input::nexmark::{Auction, Bid};
use crate::workload::Compared::{self, Stream, Table, Windows};

pub const PIPELINE_OUTPUTS: &[Compared] =
    &[Stream, Stream, Stream, Stream, Stream, Stream, Stream, Table, Table, Windows, Windows, Windows];

/// A count and a sum of prices.
#[derive(Default)]
struct Totals<K>(HashMap<K, (u64, u64)>);

impl<K: Eq + std::hash::Hash> Totals<K> {
    fn add(&mut self, key: K, price: u64) {
        let (count, sum) = self.0.entry(key).or_default();
        (*count, *sum) = (*count + 1, *sum + price);
    }
}

pub fn pipeline(extent: Extent, emit: Emit) {
    let (people, mut categories) = (extent.people(), HashMap::new());
    for auction in extent.all(Auction::at).filter(|auction| auction.category <= 11) {
        emit(Record::with_id(auction.id, cells![auction.seller, auction.category]).to(4));
        categories.insert(auction.id, auction.category);
    }
    let (mut regions, mut searches, mut socials, mut spenders) =
        (Totals::default(), Totals::default(), Totals::default(), Totals::default());
    let mut offers = HashMap::<u64, Vec<_>>::new();
    for bid in extent.all(Bid::at).filter(|bid| bid.price >= 200) {
        let Bid { auction, bidder, price, channel, time, .. } = bid;
        let mut pass_to = |output| emit(Record::with_id(auction, cells![bidder, price, channel, time]).to(output));
        pass_to(0);
        if channel == "search" {
            pass_to(2);
            searches.add((window_end(time), auction), price);
        } else if channel == "social" {
            pass_to(3);
            (1..=WINDOW / HOP).for_each(|hops| socials.add((time - time % HOP + hops * HOP, auction), price));
        }
        if price < 1_000_000 {
            continue;
        }
        pass_to(1);
        spenders.add((time - time % MINUTE + MINUTE, bidder), price);
        let Some(&category) = categories.get(&auction) else { continue };
        let region = people[&bidder].state;
        emit(Record::with_id(auction, cells![bidder, price, category, time]).to(5));
        emit(Record::with_id(bidder, cells![auction, price, category, region]).to(6));
        regions.add(region, price);
        offers.entry(category).or_default().push((Reverse(price), time, auction));
    }
    regions.0.into_iter().for_each(|(region, (count, sum))| emit(Record::new(region, cells![count, sum]).to(7)));
    for (category, mut offers) in offers {
        offers.sort_unstable();
        for (place, (Reverse(price), time, auction)) in (1..=10).zip(offers) {
            emit(with_pair(category, place, cells![auction, price, time]).to(8));
        }
    }
    for (output, windows) in [(9, searches), (10, socials), (11, spenders)] {
        windows
            .0
            .into_iter()
            .for_each(|((end, id), (count, sum))| emit(keyless(cells![end, id, count, sum]).to(output)));
    }
}
