package freshet.bench;

import freshet.bench.Rows.Amount;
import freshet.bench.Rows.Auction;
import freshet.bench.Rows.Bid;
import freshet.bench.Rows.DayReport;
import freshet.bench.Rows.HighestBid;
import freshet.bench.Rows.HotItem;
import freshet.bench.Rows.Lot;
import freshet.bench.Rows.NewSeller;
import freshet.bench.Rows.Offer;
import freshet.bench.Rows.Pair;
import freshet.bench.Rows.Prices;
import freshet.bench.Rows.Profile;
import freshet.bench.Rows.Sale;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.BinaryEncoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;

/**
 * Typed Avro serdes, for the Avro workloads and for every store and internal topic. They call
 * Avro's encoder field by field, as its fastest generated code does, and never ask a registry.
 */
final class Avro {
  /** A zero and a schema's id. A run's registry starts empty. */
  private static final byte[] FRAMING = {0, 0, 0, 0, 1};

  private static final ThreadLocal<Out> OUT = ThreadLocal.withInitial(Out::new);
  private static final ThreadLocal<In> IN = ThreadLocal.withInitial(In::new);

  static final Serde<Bid> BID = serde(Avro::writeBid, Avro::readBid);
  static final Serde<List<Bid>> BIDS = listSerde(Avro::writeBid, Avro::readBid);
  static final Serde<Auction> AUCTION =
      serde(
          (out, row) ->
              out.put(row.item())
                  .put(row.description())
                  .put(row.initialBid())
                  .put(row.reserve())
                  .put(row.created())
                  .put(row.expires())
                  .put(row.seller())
                  .put(row.category())
                  .put(row.extra()),
          in ->
              new Auction(
                  in.text(),
                  in.text(),
                  in.number(),
                  in.number(),
                  in.number(),
                  in.number(),
                  in.number(),
                  in.number(),
                  in.text()));
  static final Serde<Amount> AMOUNT =
      serde((out, row) -> out.put(row.amount()), in -> new Amount(in.number()));
  static final Serde<Pair> PAIR =
      serde(
          (out, row) -> out.put(row.first()).put(row.second()),
          in -> new Pair(in.number(), in.number()));
  static final Serde<Profile> PROFILE =
      serde(
          (out, row) -> out.put(row.name()).put(row.city()).put(row.region()),
          in -> new Profile(in.text(), in.text(), in.text()));
  static final Serde<Sale> SALE =
      serde(
          (out, row) -> out.put(row.created()).put(row.expires()).put(row.category()),
          in -> new Sale(in.number(), in.number(), in.number()));
  static final Serde<Offer> OFFER = serde(Avro::writeOffer, Avro::readOffer);
  static final Serde<List<Offer>> OFFERS = listSerde(Avro::writeOffer, Avro::readOffer);
  static final Serde<Lot> LOT =
      serde(
          (out, row) -> out.put(row.auction()).put(row.price()).put(row.category()),
          in -> new Lot(in.number(), in.number(), in.number()));
  static final Serde<HotItem> HOT_ITEM =
      serde(
          (out, row) -> out.put(row.windowEnd()).put(row.auction()).put(row.bids()),
          in -> new HotItem(in.number(), in.number(), in.number()));
  static final Serde<HighestBid> HIGHEST_BID =
      serde(
          (out, row) ->
              out.put(row.windowEnd())
                  .put(row.auction())
                  .put(row.bidder())
                  .put(row.price())
                  .put(row.created())
                  .put(row.extra()),
          in ->
              new HighestBid(
                  in.number(), in.number(), in.number(), in.number(), in.number(), in.text()));
  static final Serde<NewSeller> NEW_SELLER =
      serde(
          (out, row) -> out.put(row.windowEnd()).put(row.person()).put(row.name()),
          in -> new NewSeller(in.number(), in.number(), in.text()));
  static final Serde<Prices> PRICES =
      serde(
          (out, row) ->
              out.put(row.bids())
                  .put(row.low())
                  .put(row.middle())
                  .put(row.high())
                  .put(row.lowest())
                  .put(row.highest())
                  .put(row.total()),
          in ->
              new Prices(
                  in.number(),
                  in.number(),
                  in.number(),
                  in.number(),
                  in.number(),
                  in.number(),
                  in.number()));
  static final Serde<DayReport> DAY_REPORT =
      serde(
          (out, row) ->
              out.put(row.id())
                  .put(row.dayStart())
                  .put(row.bids())
                  .put(row.low())
                  .put(row.middle())
                  .put(row.high())
                  .put(row.lowest())
                  .put(row.highest())
                  .put(row.average())
                  .put(row.total()),
          in ->
              new DayReport(
                  in.number(),
                  in.number(),
                  in.number(),
                  in.number(),
                  in.number(),
                  in.number(),
                  in.number(),
                  in.number(),
                  in.number(),
                  in.number()));

  private Avro() {}

  private static void writeBid(Out out, Bid bid) throws IOException {
    out.put(bid.bidder()).put(bid.price()).put(bid.channel()).put(bid.url());
    out.put(bid.created()).put(bid.extra());
  }

  private static Bid readBid(In in) throws IOException {
    return new Bid(in.number(), in.number(), in.text(), in.text(), in.number(), in.text());
  }

  private static void writeOffer(Out out, Offer offer) throws IOException {
    out.put(offer.id()).put(offer.price()).put(offer.created());
  }

  private static Offer readOffer(In in) throws IOException {
    return new Offer(in.number(), in.number(), in.number());
  }

  private static <T> Serde<List<T>> listSerde(Writer<T> writer, Reader<T> reader) {
    return serde(
        (out, rows) -> {
          out.put(rows.size());
          for (T row : rows) {
            writer.write(out, row);
          }
        },
        in -> {
          List<T> rows = new ArrayList<>();
          for (long left = in.number(); left > 0; left--) {
            rows.add(reader.read(in));
          }
          return rows;
        });
  }

  private static <T> Serde<T> serde(Writer<T> writer, Reader<T> reader) {
    return Serdes.serdeFrom(
        (topic, row) -> row == null ? null : OUT.get().encode(writer, row),
        (topic, bytes) -> bytes == null ? null : IN.get().decode(reader, bytes));
  }

  private interface Writer<T> {
    void write(Out out, T row) throws IOException;
  }

  private interface Reader<T> {
    T read(In in) throws IOException;
  }

  /** Each field is the second branch of a union with null, as SQL engines write it. */
  private static final class Out {
    private final ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    private final BinaryEncoder encoder = EncoderFactory.get().binaryEncoder(bytes, null);

    <T> byte[] encode(Writer<T> writer, T row) {
      try {
        bytes.reset();
        encoder.writeFixed(FRAMING);
        writer.write(this, row);
        encoder.flush();
        return bytes.toByteArray();
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
    }

    Out put(long number) throws IOException {
      encoder.writeIndex(1);
      encoder.writeLong(number);
      return this;
    }

    Out put(String text) throws IOException {
      encoder.writeIndex(1);
      encoder.writeString(text);
      return this;
    }
  }

  private static final class In {
    private BinaryDecoder decoder;

    <T> T decode(Reader<T> reader, byte[] bytes) {
      int length = bytes.length - FRAMING.length;
      decoder = DecoderFactory.get().binaryDecoder(bytes, FRAMING.length, length, decoder);
      try {
        return reader.read(this);
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
    }

    long number() throws IOException {
      decoder.readIndex();
      return decoder.readLong();
    }

    String text() throws IOException {
      decoder.readIndex();
      return decoder.readString();
    }
  }
}
