package freshet.bench;

import freshet.bench.Rows.Auction;
import freshet.bench.Rows.Bid;
import freshet.bench.Rows.Lot;
import freshet.bench.Rows.Offer;
import freshet.bench.Rows.Pair;
import freshet.bench.Rows.Person;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Joined;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.TimeWindows;

/** The queries of {@code queries/freshet/pipeline.sql}, each by the number of its topic. */
final class Pipeline {
  static final int QUERIES = 12;

  private static final int VALID_BIDS = 0;
  private static final int BIG_BIDS = 1;
  private static final int SEARCH_BIDS = 2;
  private static final int SOCIAL_BIDS = 3;
  private static final int WATCHED_AUCTIONS = 4;
  private static final int OFFERS = 5;
  private static final int PLACED_OFFERS = 6;
  private static final int REGION_TOTALS = 7;
  private static final int TOP_OFFERS = 8;
  private static final int SEARCH_TOTALS = 9;
  private static final int SOCIAL_TRENDS = 10;
  private static final int BIG_SPENDERS = 11;

  private static final Serde<Long> LONG = Serdes.Long();
  private static final Serde<String> TEXT = Serdes.String();
  private static final Pair NOTHING = new Pair(0, 0);

  record ValidBid(long bidder, long price, String channel, long created) {}

  record WatchedAuction(long seller, long category) {}

  record FiledOffer(long bidder, long price, long category, long created) {}

  record PlacedOffer(long auction, long price, long category, String region) {}

  record WindowTotal(long windowEnd, long id, long bids, long total) {}

  private final StreamsBuilder builder;
  private final String job;

  Pipeline(StreamsBuilder builder, String job) {
    this.builder = builder;
    this.job = job;
  }

  void add(int query) {
    TimeWindows tumbling = TimeWindows.ofSizeWithNoGrace(Queries.WINDOW);
    switch (query) {
      case VALID_BIDS -> validBids();
      case BIG_BIDS -> filter(query, bid -> bid.price() >= 1_000_000);
      case SEARCH_BIDS -> filter(query, bid -> bid.channel().equals("search"));
      case SOCIAL_BIDS -> filter(query, bid -> bid.channel().equals("social"));
      case WATCHED_AUCTIONS -> watchedAuctions();
      case OFFERS -> offers();
      case PLACED_OFFERS -> placedOffers();
      case REGION_TOTALS -> regionTotals();
      case TOP_OFFERS -> topOffers();
      case SEARCH_TOTALS -> totals(query, bids(SEARCH_BIDS).mapValues(ValidBid::price), tumbling);
      case SOCIAL_TRENDS ->
          totals(
              query,
              bids(SOCIAL_BIDS).mapValues(ValidBid::price),
              tumbling.advanceBy(Duration.ofSeconds(2)));
      case BIG_SPENDERS ->
          totals(
              query,
              bids(BIG_BIDS).map((auction, bid) -> KeyValue.pair(bid.bidder(), bid.price())),
              TimeWindows.ofSizeAndGrace(Duration.ofMinutes(1), Queries.WEEK));
      default -> throw new IllegalArgumentException("the pipeline has no query " + query);
    }
  }

  private String topic(int query) {
    return job + "-results" + query;
  }

  private <T> KStream<Long, T> read(String topic, Class<T> type) {
    return builder.stream(topic, Consumed.with(LONG, Json.of(type)));
  }

  private KStream<Long, ValidBid> bids(int query) {
    return read(topic(query), ValidBid.class);
  }

  private static Pair plus(Pair countAndSum, long price) {
    return new Pair(countAndSum.first() + 1, countAndSum.second() + price);
  }

  private void validBids() {
    read(job + "-bid", Bid.class)
        .filter((auction, bid) -> bid.price() >= 200)
        .mapValues(bid -> new ValidBid(bid.bidder(), bid.price(), bid.channel(), bid.created()))
        .to(topic(VALID_BIDS), Queries.json(ValidBid.class));
  }

  private void filter(int query, Predicate<ValidBid> keeps) {
    bids(VALID_BIDS)
        .filter((auction, bid) -> keeps.test(bid))
        .to(topic(query), Queries.json(ValidBid.class));
  }

  private void watchedAuctions() {
    read(job + "-auction", Auction.class)
        .filter((id, auction) -> auction.category() <= 11)
        .mapValues(auction -> new WatchedAuction(auction.seller(), auction.category()))
        .to(topic(WATCHED_AUCTIONS), Queries.json(WatchedAuction.class));
  }

  private void offers() {
    bids(BIG_BIDS)
        .mapValues(bid -> new Offer(bid.bidder(), bid.price(), bid.created()))
        .join(
            read(topic(WATCHED_AUCTIONS), WatchedAuction.class).mapValues(WatchedAuction::category),
            (bid, category) -> new FiledOffer(bid.id(), bid.price(), category, bid.created()),
            Queries.ANY_TIME,
            StreamJoined.with(LONG, Avro.OFFER, LONG))
        .to(topic(OFFERS), Queries.json(FiledOffer.class));
  }

  private void placedOffers() {
    read(topic(OFFERS), FiledOffer.class)
        .map(
            (auction, offer) ->
                KeyValue.pair(offer.bidder(), new Lot(auction, offer.price(), offer.category())))
        .join(
            read(job + "-bidders", Person.class)
                .mapValues(Person::region)
                .toTable(Materialized.with(LONG, TEXT)),
            (lot, region) -> new PlacedOffer(lot.auction(), lot.price(), lot.category(), region),
            Joined.with(LONG, Avro.LOT, TEXT))
        .to(topic(PLACED_OFFERS), Queries.json(PlacedOffer.class));
  }

  private void regionTotals() {
    read(topic(PLACED_OFFERS), PlacedOffer.class)
        .map((bidder, offer) -> KeyValue.pair(offer.region(), offer.price()))
        .groupByKey(Grouped.with(TEXT, LONG))
        .aggregate(
            () -> NOTHING,
            (region, price, sums) -> plus(sums, price),
            Materialized.with(TEXT, Avro.PAIR))
        .toStream()
        .to(topic(REGION_TOTALS), Produced.with(TEXT, Json.of(Pair.class)));
  }

  private void topOffers() {
    read(topic(OFFERS), FiledOffer.class)
        .map(
            (auction, offer) ->
                KeyValue.pair(offer.category(), new Offer(auction, offer.price(), offer.created())))
        .groupByKey(Grouped.with(LONG, Avro.OFFER))
        .<List<Offer>>aggregate(
            ArrayList::new,
            (category, offer, top) -> Queries.rank(offer, top, Offer::beats),
            Materialized.with(LONG, Avro.OFFERS))
        .toStream()
        .flatMap(Queries::places)
        .to(topic(TOP_OFFERS), Produced.with(Json.of(Pair.class), Json.of(Offer.class)));
  }

  private void totals(int query, KStream<Long, Long> prices, TimeWindows windows) {
    prices
        .groupByKey(Grouped.with(LONG, LONG))
        .windowedBy(windows)
        .aggregate(
            () -> NOTHING,
            (id, price, sums) -> plus(sums, price),
            Materialized.with(LONG, Avro.PAIR))
        .toStream()
        .mapValues(
            (key, sums) ->
                new WindowTotal(key.window().end(), key.key(), sums.first(), sums.second()))
        .to(
            topic(query),
            Produced.with(
                Queries.windowedKey(Duration.ofMillis(windows.size())),
                Json.of(WindowTotal.class)));
  }
}
