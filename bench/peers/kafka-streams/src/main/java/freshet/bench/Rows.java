package freshet.bench;

import java.math.BigDecimal;

/** The values of the topics and the stores. */
final class Rows {
  private Rows() {}

  record Person(
      String name,
      String email,
      String card,
      String city,
      String region,
      long created,
      String extra) {}

  record Auction(
      String item,
      String description,
      long initialBid,
      long reserve,
      long created,
      long expires,
      long seller,
      long category,
      String extra) {}

  record Bid(long bidder, long price, String channel, String url, long created, String extra) {
    boolean beats(Bid other) {
      return price > other.price || (price == other.price && created < other.created);
    }
  }

  record Visit(long created) {}

  record Amount(long amount) {}

  record Pair(long first, long second) {}

  record EuroBid(long bidder, BigDecimal euros, long created, String extra) {}

  record Profile(String name, String city, String region) {}

  record LocalItem(String name, String city, String region, long auction) {}

  record Sale(long created, long expires, long category) {}

  /** {@code id} is that of its auction or of its bidder, whichever its key is not. */
  record Offer(long id, long price, long created) {
    boolean beats(Offer other) {
      return price > other.price || (price == other.price && created < other.created);
    }
  }

  record Lot(long auction, long price, long category) {}

  record HotItem(long windowEnd, long auction, long bids) {}

  record HighestBid(
      long windowEnd, long auction, long bidder, long price, long created, String extra) {}

  record NewSeller(long windowEnd, long person, String name) {}

  record Session(long closes, long opens, long person, long bids) {}

  record Prices(
      long bids, long low, long middle, long high, long lowest, long highest, long total) {
    static final Prices NONE = new Prices(0, 0, 0, 0, Long.MAX_VALUE, Long.MIN_VALUE, 0);

    Prices with(long price) {
      return new Prices(
          bids + 1,
          low + (price < 10_000 ? 1 : 0),
          middle + (price >= 10_000 && price < 1_000_000 ? 1 : 0),
          high + (price >= 1_000_000 ? 1 : 0),
          Math.min(lowest, price),
          Math.max(highest, price),
          total + price);
    }
  }

  record DayReport(
      long id,
      long dayStart,
      long bids,
      long low,
      long middle,
      long high,
      long lowest,
      long highest,
      long average,
      long total) {
    static DayReport of(long id, long dayStart, Prices prices) {
      return new DayReport(
          id,
          dayStart,
          prices.bids,
          prices.low,
          prices.middle,
          prices.high,
          prices.lowest,
          prices.highest,
          prices.total / prices.bids,
          prices.total);
    }
  }

  record LastBid(long price, String channel, String url, long created, String extra) {}

  record ExpandedBid(
      long bidder,
      long price,
      String channel,
      String url,
      long created,
      String extra,
      String item,
      String description,
      long initialBid,
      long reserve,
      long opened,
      long expires,
      long seller,
      long category,
      String auctionExtra) {
    static ExpandedBid of(Bid bid, Auction auction) {
      return new ExpandedBid(
          bid.bidder,
          bid.price,
          bid.channel,
          bid.url,
          bid.created,
          bid.extra,
          auction.item,
          auction.description,
          auction.initialBid,
          auction.reserve,
          auction.created,
          auction.expires,
          auction.seller,
          auction.category,
          auction.extra);
    }
  }

  record NamedBid(long created, long auction, long price, String name, String city) {}
}
