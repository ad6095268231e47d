package freshet.standin;

import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.EmitStrategy;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.Joined;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.ValueJoiner;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.kstream.WindowedSerdes;
import org.apache.kafka.streams.processor.StateStore;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.processor.api.RecordMetadata;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;

/**
 * Stands in for a ksqlDB server: one Kafka Streams application for each query of
 * against_streams.rs, with the group, the internal topics and the columns that ksqlDB gives it.
 */
public final class StandIn {
  private static final String STORE = "Aggregate-Aggregate-Materialize";
  private static final String STATE = "KSQL_AGG_VARIABLE_0";
  private static final String SECOND_STATE = "KSQL_AGG_VARIABLE_1";
  private static final Duration MINUTE = Duration.ofMinutes(1);

  private final StreamsBuilder builder = new StreamsBuilder();
  private final RowSerde rows;
  private final String sourcePrefix;
  private final String output;
  private final boolean keepsChangelogs;

  private StandIn(RowSerde rows, String sourcePrefix, String output, boolean keepsChangelogs) {
    this.keepsChangelogs = keepsChangelogs;
    this.rows = rows;
    this.sourcePrefix = sourcePrefix;
    this.output = output;
  }

  /**
   * Takes the broker, the registry, the format, the service id, a prefix for that id and for the
   * outputs, and a directory for state. Runs until it is killed. One with a prefix is never
   * interrupted, and so needs neither transactions nor changelogs.
   */
  public static void main(String[] arguments) {
    Map<String, Consumer<StandIn>> queries = new LinkedHashMap<>();
    queries.put("CSAS_BIG_0", StandIn::big);
    queries.put("CSAS_NAMED_1", StandIn::named);
    queries.put("CSAS_PAID_2", query -> query.paid(false));
    queries.put("CSAS_BILLED_3", query -> query.paid(true));
    queries.put("CTAS_RATED_4", StandIn::rated);
    queries.put("CTAS_COUNTS_5", StandIn::counts);
    queries.put("CTAS_MEANS_6", StandIn::means);
    queries.put("CTAS_MINUTELY_7", StandIn::minutely);
    queries.put("CTAS_VISITS_8", StandIn::visits);
    queries.put("CTAS_REGIONS_9", StandIn::regions);
    queries.put("CTAS_CLOSED_10", StandIn::closed);

    RowSerde rows = new RowSerde(arguments[2], arguments[1]);
    String service = arguments[4] + arguments[3];
    queries.forEach(
        (id, define) -> {
          String output = service + id.split("_")[1];
          StandIn query = new StandIn(rows, arguments[3], output, arguments[4].isEmpty());
          define.accept(query);
          String group = "_confluent-ksql-" + service + "query_" + id;
          Properties settings = settings(arguments[0], group, arguments[5]);
          if (!query.keepsChangelogs) {
            settings.put("processing.guarantee", "at_least_once");
            settings.put("consumer.session.timeout.ms", "120000");
          }
          start(new KafkaStreams(query.builder.build(), settings));
        });
  }

  /** One at a time, since each asks for its new topics in a tight loop until they are there. */
  private static void start(KafkaStreams application) {
    application.start();
    while (application.state() != KafkaStreams.State.RUNNING) {
      LockSupport.parkNanos(Duration.ofMillis(20).toNanos());
    }
    System.out.println("running");
  }

  private static Properties settings(String broker, String group, String stateDirectory) {
    Properties settings = new Properties();
    settings.put("bootstrap.servers", broker);
    settings.put("application.id", group);
    settings.put("state.dir", stateDirectory);
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("commit.interval.ms", "1000");
    settings.put("consumer.session.timeout.ms", "8000");
    settings.put("consumer.heartbeat.interval.ms", "1000");
    settings.put("enable.metrics.push", "false");
    settings.put(
        "dsl.store.suppliers.class", BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers.class);
    // Otherwise the last results that are held back wait for a further record.
    settings.put("__emit.interval.ms.kstreams.outer.join.spurious.results.fix__", 0L);
    settings.put("__emit.interval.ms.kstreams.windowed.aggregation__", 0L);
    return settings;
  }

  private void big() {
    write(
        stream("ORDERS", "ID")
            .filter((id, order) -> order.number("AMOUNT") > 50)
            .mapValues(order -> order.only("AMOUNT")));
  }

  private void named() {
    write(
        stream("ORDERS", "ID")
            .selectKey((id, order) -> order.text("BUYER"))
            .mapValues(order -> order.aliased("O"))
            .join(
                table("USERS", "KafkaTopic_Right"),
                (order, user) -> Row.of("ID", order.get("O_ID"), "NAME", user.get("NAME")),
                Joined.with(Serdes.String(), rows, rows, "Join")));
  }

  private void paid(boolean isLeft) {
    KStream<String, Row> orders = stream("ORDERS", "ID").mapValues(order -> order.aliased("O"));
    KStream<String, Row> payments =
        stream("PAYMENTS", "CARD")
            .selectKey((card, payment) -> payment.text("ORDER_ID"))
            .mapValues(payment -> payment.aliased("P"));
    ValueJoiner<Row, Row, Row> joiner =
        (order, payment) ->
            Row.of("AMOUNT", order.get("O_AMOUNT"))
                .with("PAID", payment == null ? null : payment.get("P_PAID"));
    JoinWindows windows =
        JoinWindows.ofTimeDifferenceAndGrace(Duration.ofMinutes(10), Duration.ofMinutes(30));
    StreamJoined<String, Row, Row> joined =
        StreamJoined.with(Serdes.String(), rows, rows).withName("Join");
    joined = keepsChangelogs ? joined : joined.withLoggingDisabled();
    write(
        isLeft
            ? orders.leftJoin(payments, joiner, windows, joined)
            : orders.join(payments, joiner, windows, joined));
  }

  private void rated() {
    write(
        table("USERS", "KafkaTopic_Left")
            .join(
                table("TIERS", "KafkaTopic_Right"),
                (user, tier) -> user.only("REGION").with("TIER", tier.get("TIER")))
            .toStream());
  }

  private void counts() {
    write(
        ordersByBuyer()
            .aggregate(Row::new, StandIn::count, store(STORE))
            .mapValues(StandIn::result)
            .toStream());
  }

  private void means() {
    write(
        paymentsByCard("CARD", "PAID", "ORDER_ID")
            .aggregate(Row::new, StandIn::average, store(STORE))
            .mapValues(StandIn::mean)
            .toStream());
  }

  private void minutely() {
    writeMinutes(
        ordersByBuyer()
            .windowedBy(TimeWindows.ofSizeAndGrace(MINUTE, Duration.ofDays(1).minus(MINUTE)))
            .aggregate(Row::new, StandIn::count, store(STORE)));
  }

  private void visits() {
    Duration gap = Duration.ofSeconds(30);
    ordersByBuyer()
        .windowedBy(SessionWindows.ofInactivityGapAndGrace(gap, Duration.ofDays(1).minus(gap)))
        .aggregate(
            Row::new,
            StandIn::count,
            (buyer, one, other) -> other.with(STATE, one.number(STATE) + other.number(STATE)),
            store(STORE))
        .mapValues(StandIn::result)
        .toStream()
        .to(output, Produced.with(WindowedSerdes.sessionWindowedSerdeFrom(String.class), rows));
  }

  private void regions() {
    write(
        table("USERS", "KsqlTopic")
            .groupBy(
                (id, user) ->
                    KeyValue.pair(
                        user.text("REGION"), user.only("REGION").with("ROWTIME", 1L)),
                grouped())
            .aggregate(
                Row::new,
                StandIn::count,
                (region, user, state) -> user.with(STATE, state.number(STATE) - 1),
                store(STORE))
            .mapValues(StandIn::result)
            .toStream());
  }

  private void closed() {
    writeMinutes(
        paymentsByCard("CARD", "ROWTIME")
            .windowedBy(TimeWindows.ofSizeAndGrace(MINUTE, MINUTE))
            .emitStrategy(EmitStrategy.onWindowClose())
            .aggregate(Row::new, StandIn::count, store(STORE)));
  }

  private static Row count(String key, Row row, Row state) {
    return row.with(STATE, state.number(STATE) + 1);
  }

  private static Row result(Row state) {
    return Row.of("N", state.number(STATE));
  }

  private static Row average(String card, Row payment, Row state) {
    long count = state.struct(STATE).number("COUNT") + 1;
    long sum = state.struct(STATE).number("SUM") + payment.number("PAID");
    return payment
        .with(STATE, Row.of("SUM", sum, "COUNT", count))
        .with(SECOND_STATE, Row.of("SEQ", count, "VAL", payment.get("ORDER_ID")));
  }

  private static Row mean(Row state) {
    Row totals = state.struct(STATE);
    return Row.of("MEAN", (double) totals.number("SUM") / totals.number("COUNT"))
        .with("LATEST", state.struct(SECOND_STATE).get("VAL"));
  }

  private KGroupedStream<String, Row> ordersByBuyer() {
    return stream("ORDERS", "ID")
        .mapValues(order -> order.only("BUYER", "ROWTIME"))
        .groupBy((id, order) -> order.text("BUYER"), grouped());
  }

  private KGroupedStream<String, Row> paymentsByCard(String... columns) {
    return stream("PAYMENTS", "CARD").mapValues(row -> row.only(columns)).groupByKey(grouped());
  }

  private Grouped<String, Row> grouped() {
    return Grouped.with("Aggregate-GroupBy", Serdes.String(), rows);
  }

  private <S extends StateStore> Materialized<String, Row, S> store(String name) {
    Materialized<String, Row, S> store =
        Materialized.<String, Row, S>as(name).withKeySerde(Serdes.String()).withValueSerde(rows);
    return keepsChangelogs ? store : store.withLoggingDisabled();
  }

  private KStream<String, Row> stream(String name, String key) {
    return builder.stream(sourcePrefix + name, Consumed.with(Serdes.String(), rows))
        .processValues(() -> new SystemColumns(key));
  }

  private KTable<String, Row> table(String name, String context) {
    return stream(name, null).toTable(store(context + "-Reduce"));
  }

  private void write(KStream<String, Row> results) {
    results.to(output, Produced.with(Serdes.String(), rows));
  }

  private void writeMinutes(KTable<Windowed<String>, Row> states) {
    states
        .mapValues(StandIn::result)
        .toStream()
        .to(
            output,
            Produced.with(
                WindowedSerdes.timeWindowedSerdeFrom(String.class, MINUTE.toMillis()), rows));
  }

  /** Appends a record's place, and for a stream its time and its key. */
  private static final class SystemColumns extends ContextualFixedKeyProcessor<String, Row, Row> {
    private final String key;

    SystemColumns(String key) {
      this.key = key;
    }

    @Override
    public void process(FixedKeyRecord<String, Row> record) {
      Row row = record.value();
      if (row != null) {
        RecordMetadata place = context().recordMetadata().orElseThrow();
        row = key == null ? row : row.with("ROWTIME", record.timestamp());
        row = row.with("ROWPARTITION", place.partition(), "ROWOFFSET", place.offset());
        row = key == null ? row : row.with(key, record.key());
      }
      context().forward(record.withValue(row));
    }
  }
}
