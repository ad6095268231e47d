package freshet.bench;

import freshet.bench.Rows.Amount;
import freshet.bench.Rows.Auction;
import freshet.bench.Rows.Bid;
import freshet.bench.Rows.DayReport;
import freshet.bench.Rows.EuroBid;
import freshet.bench.Rows.ExpandedBid;
import freshet.bench.Rows.HighestBid;
import freshet.bench.Rows.HotItem;
import freshet.bench.Rows.LastBid;
import freshet.bench.Rows.LocalItem;
import freshet.bench.Rows.NamedBid;
import freshet.bench.Rows.NewSeller;
import freshet.bench.Rows.Offer;
import freshet.bench.Rows.Pair;
import freshet.bench.Rows.Person;
import freshet.bench.Rows.Prices;
import freshet.bench.Rows.Profile;
import freshet.bench.Rows.Sale;
import freshet.bench.Rows.Session;
import freshet.bench.Rows.Visit;
import java.math.BigDecimal;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import java.util.Set;
import java.util.function.BiPredicate;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.Joined;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.kstream.WindowedSerdes;

/** The workloads as topologies. Rows are narrowed before they are stored or repartitioned. */
final class Queries {
  private static final Serde<Long> LONG = Serdes.Long();
  static final Duration WINDOW = Duration.ofSeconds(10);

  /** Longer than any run. With less grace, a replay drops rows after a repartition. */
  static final Duration WEEK = Duration.ofDays(7);

  static final JoinWindows ANY_TIME = JoinWindows.ofTimeDifferenceAndGrace(WEEK, WEEK);
  private static final BigDecimal EUROS_A_DOLLAR = new BigDecimal("0.908");
  private static final Set<String> LOCAL = Set.of("OR", "ID", "CA");
  static final int TOP = 10;
  static final int FILTERS = 50;

  private final StreamsBuilder builder = new StreamsBuilder();
  private final String job;
  private final String results;
  private final boolean isAvro;
  private final int output;

  /** {@code output} says which query of a workload that has several. */
  Queries(String job, boolean isAvro, int output) {
    this.output = output;
    this.job = job;
    this.results = job + "-results";
    this.isAvro = isAvro;
  }

  Topology build(String query, Properties settings) {
    switch (query) {
      case "q0" -> bids().to(results, Produced.with(LONG, bidSerde()));
      case "pipeline" -> new Pipeline(builder, job).add(output);
      case "q1" -> convertCurrency();
      case "q2" -> selectAuctions();
      case "q3" -> localItems();
      case "q4" -> averageWinningPrice();
      case "q5" -> hotItems();
      case "q7" -> highestBid();
      case "q8" -> newSellers();
      case "q11" -> sessions();
      case "q17" -> dayReports();
      case "q18" -> lastBids();
      case "q19" -> topBids();
      case "q20" -> expandBids();
      case "table-join" -> nameBidders();
      case "key-count" -> countVisits();
      case "new-sessions" -> strangerSessions();
      case "fan-out" -> filterByPrice();
      default -> throw new IllegalArgumentException("there is no query " + query);
    }
    return builder.build(settings);
  }

  private Serde<Bid> bidSerde() {
    return isAvro ? Avro.BID : Json.of(Bid.class);
  }

  private KStream<Long, Bid> bids() {
    return builder.stream(job + "-bid", Consumed.with(LONG, bidSerde()));
  }

  private KStream<Long, Auction> auctions() {
    return builder.stream(job + "-auction", Consumed.with(LONG, Json.of(Auction.class)));
  }

  private KStream<Long, Person> people(String topic) {
    return builder.stream(job + "-" + topic, Consumed.with(LONG, Json.of(Person.class)));
  }

  private static Profile profile(Person person) {
    return new Profile(person.name(), person.city(), person.region());
  }

  static <T> Produced<Long, T> json(Class<T> type) {
    return Produced.with(LONG, Json.of(type));
  }

  static Serde<Windowed<Long>> windowedKey(Duration size) {
    return WindowedSerdes.timeWindowedSerdeFrom(Long.class, size.toMillis());
  }

  private void convertCurrency() {
    bids()
        .mapValues(
            bid ->
                new EuroBid(
                    bid.bidder(),
                    EUROS_A_DOLLAR.multiply(BigDecimal.valueOf(bid.price())),
                    bid.created(),
                    bid.extra()))
        .to(results, json(EuroBid.class));
  }

  private void selectAuctions() {
    bids()
        .filter((auction, bid) -> auction % 123 == 0)
        .mapValues(bid -> new Amount(bid.price()))
        .to(results, isAvro ? Produced.with(LONG, Avro.AMOUNT) : json(Amount.class));
  }

  private void localItems() {
    KStream<Long, Long> bySeller =
        auctions()
            .filter((id, auction) -> auction.category() == 10)
            .map((id, auction) -> KeyValue.pair(auction.seller(), id));
    people("person")
        .filter((id, person) -> LOCAL.contains(person.region()))
        .mapValues(Queries::profile)
        .join(
            bySeller,
            (seller, auction) ->
                new LocalItem(seller.name(), seller.city(), seller.region(), auction),
            ANY_TIME,
            StreamJoined.with(LONG, Avro.PROFILE, LONG))
        .to(results, json(LocalItem.class));
  }

  private void averageWinningPrice() {
    auctions()
        .mapValues(auction -> new Sale(auction.created(), auction.expires(), auction.category()))
        .join(
            bids().mapValues((auction, bid) -> new Offer(auction, bid.price(), bid.created())),
            (sale, offer) ->
                offer.created() >= sale.created() && offer.created() <= sale.expires()
                    ? new Pair(sale.category(), offer.price())
                    : null,
            ANY_TIME,
            StreamJoined.with(LONG, Avro.SALE, Avro.OFFER))
        .filter((auction, categoryAndPrice) -> categoryAndPrice != null)
        .groupByKey(Grouped.with(LONG, Avro.PAIR))
        .reduce((best, next) -> next.second() > best.second() ? next : best)
        .groupBy(
            (auction, best) -> KeyValue.pair(best.first(), best.second()), Grouped.with(LONG, LONG))
        .aggregate(
            () -> new Pair(0, 0),
            (category, price, sum) -> new Pair(sum.first() + price, sum.second() + 1),
            (category, price, sum) -> new Pair(sum.first() - price, sum.second() - 1),
            Materialized.with(LONG, Avro.PAIR))
        .toStream()
        .mapValues(sum -> sum.second() == 0 ? null : new Amount(sum.first() / sum.second()))
        .to(results, json(Amount.class));
  }

  /** Counts only grow, so the highest update is the highest count, with no wait for the close. */
  private void hotItems() {
    bids()
        .groupByKey()
        .windowedBy(TimeWindows.ofSizeWithNoGrace(WINDOW).advanceBy(Duration.ofSeconds(2)))
        .count()
        .toStream()
        .map(
            (key, bids) ->
                KeyValue.pair(key.window().end(), new HotItem(key.window().end(), key.key(), bids)))
        .groupByKey(Grouped.with(LONG, Avro.HOT_ITEM))
        .reduce(
            (best, next) ->
                next.bids() > best.bids()
                        || (next.bids() == best.bids() && next.auction() < best.auction())
                    ? next
                    : best)
        .toStream()
        .to(results, json(HotItem.class));
  }

  /** Finds each auction's best first, so that few bids are repartitioned. */
  private void highestBid() {
    bids()
        .groupByKey(Grouped.with(LONG, Avro.BID))
        .windowedBy(TimeWindows.ofSizeWithNoGrace(WINDOW))
        .reduce((best, next) -> next.beats(best) ? next : best)
        .toStream()
        .map(
            (key, bid) ->
                KeyValue.pair(
                    key.window().end(),
                    new HighestBid(
                        key.window().end(),
                        key.key(),
                        bid.bidder(),
                        bid.price(),
                        bid.created(),
                        bid.extra())))
        .groupByKey(Grouped.with(LONG, Avro.HIGHEST_BID))
        .reduce(
            (best, next) ->
                next.price() > best.price()
                        || (next.price() == best.price() && next.created() < best.created())
                    ? next
                    : best)
        .toStream()
        .to(results, json(HighestBid.class));
  }

  private void newSellers() {
    long size = WINDOW.toMillis();
    KStream<Long, Long> windowBySeller =
        auctions().map((id, auction) -> KeyValue.pair(auction.seller(), auction.created() / size));
    people("person")
        .mapValues(
            (id, person) -> new NewSeller((person.created() / size + 1) * size, id, person.name()))
        .join(
            windowBySeller,
            (person, window) -> person.windowEnd() == (window + 1) * size ? person.name() : null,
            JoinWindows.ofTimeDifferenceAndGrace(WINDOW, WEEK),
            StreamJoined.with(LONG, Avro.NEW_SELLER, LONG))
        .filter((id, name) -> name != null)
        .groupByKey(Grouped.with(LONG, Serdes.String()))
        .windowedBy(TimeWindows.ofSizeAndGrace(WINDOW, WEEK))
        .reduce((name, same) -> name)
        .toStream()
        .mapValues((key, name) -> new NewSeller(key.window().end(), key.key(), name))
        .to(results, Produced.with(windowedKey(WINDOW), Json.of(NewSeller.class)));
  }

  private void sessions() {
    countSessions(
        bids()
            .map((auction, bid) -> KeyValue.pair(bid.bidder(), auction))
            .groupByKey(Grouped.with(LONG, LONG)),
        WEEK);
  }

  private void strangerSessions() {
    countSessions(visits().groupByKey(), Duration.ZERO);
  }

  private void countSessions(KGroupedStream<Long, ?> byPerson, Duration grace) {
    byPerson
        .windowedBy(SessionWindows.ofInactivityGapAndGrace(WINDOW, grace))
        .count()
        .toStream()
        .mapValues(
            (key, bids) ->
                bids == null
                    ? null
                    : new Session(
                        key.window().end() + WINDOW.toMillis(),
                        key.window().start(),
                        key.key(),
                        bids))
        .to(
            results,
            Produced.with(
                WindowedSerdes.sessionWindowedSerdeFrom(Long.class), Json.of(Session.class)));
  }

  private void dayReports() {
    Duration day = Duration.ofDays(1);
    bids()
        .groupByKey()
        .windowedBy(TimeWindows.ofSizeWithNoGrace(day))
        .aggregate(
            () -> Prices.NONE,
            (auction, bid, prices) -> prices.with(bid.price()),
            Materialized.with(LONG, Avro.PRICES))
        .toStream()
        .mapValues((key, prices) -> DayReport.of(key.key(), key.window().start(), prices))
        .to(
            results,
            Produced.with(windowedKey(day), isAvro ? Avro.DAY_REPORT : Json.of(DayReport.class)));
  }

  private void lastBids() {
    builder.addStateStore(LastBidOfEachBidder.store());
    bids()
        .process(LastBidOfEachBidder::new, LastBidOfEachBidder.STORE)
        .to(results, Produced.with(Json.of(Pair.class), Json.of(LastBid.class)));
  }

  private void topBids() {
    bids()
        .groupByKey()
        .<List<Bid>>aggregate(
            ArrayList::new,
            (auction, bid, top) -> rank(bid, top, Bid::beats),
            Materialized.with(LONG, Avro.BIDS))
        .toStream()
        .flatMap(Queries::places)
        .to(results, Produced.with(Json.of(Pair.class), Json.of(Bid.class)));
  }

  static <T> List<T> rank(T bid, List<T> top, BiPredicate<T, T> beats) {
    int place = top.size();
    while (place > 0 && beats.test(bid, top.get(place - 1))) {
      place--;
    }
    top.add(place, bid);
    return top.size() > TOP ? top.subList(0, TOP) : top;
  }

  static <T> List<KeyValue<Pair, T>> places(Long group, List<T> top) {
    List<KeyValue<Pair, T>> rows = new ArrayList<>(top.size());
    for (T bid : top) {
      rows.add(KeyValue.pair(new Pair(group, rows.size() + 1), bid));
    }
    return rows;
  }

  private void expandBids() {
    bids()
        .join(
            auctions().filter((id, auction) -> auction.category() == 10),
            ExpandedBid::of,
            ANY_TIME,
            StreamJoined.with(LONG, Avro.BID, Avro.AUCTION))
        .to(results, json(ExpandedBid.class));
  }

  private void nameBidders() {
    bids()
        .map(
            (auction, bid) ->
                KeyValue.pair(bid.bidder(), new Offer(auction, bid.price(), bid.created())))
        .join(
            people("bidders")
                .mapValues(Queries::profile)
                .toTable(Materialized.with(LONG, Avro.PROFILE)),
            (offer, person) ->
                new NamedBid(
                    offer.created(), offer.id(), offer.price(), person.name(), person.city()),
            Joined.with(LONG, Avro.OFFER, Avro.PROFILE))
        .to(results, json(NamedBid.class));
  }

  private void filterByPrice() {
    bids()
        .filter((auction, bid) -> bid.price() % FILTERS == output)
        .to(results + output, json(Bid.class));
  }

  private KStream<Long, Visit> visits() {
    return builder.stream(job + "-visits", Consumed.with(LONG, Json.of(Visit.class)));
  }

  private void countVisits() {
    visits().groupByKey().count().toStream().mapValues(Amount::new).to(results, json(Amount.class));
  }
}
