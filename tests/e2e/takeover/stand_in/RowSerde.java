package freshet.standin;

import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.net.URLConnection;
import java.nio.ByteBuffer;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.avro.Schema;
import org.apache.avro.SchemaBuilder;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.common.serialization.Deserializer;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serializer;

/** Rows as JSON, or as Avro with a schema that is registered under its topic's subject. */
final class RowSerde implements Serde<Row> {
  private static final ObjectMapper JSON =
      new ObjectMapper().enable(DeserializationFeature.USE_LONG_FOR_INTS);
  private static final int HEADER_BYTES = 5;

  private final boolean isAvro;
  private final String registry;
  private final Map<String, Integer> idsByTopic = new ConcurrentHashMap<>();
  private final Map<Integer, Schema> schemas = new ConcurrentHashMap<>();

  RowSerde(String format, String registry) {
    this.isAvro = format.equals("AVRO");
    this.registry = registry;
  }

  @Override
  public Serializer<Row> serializer() {
    return (topic, row) -> row == null ? null : unchecked(() -> write(topic, row));
  }

  @Override
  public Deserializer<Row> deserializer() {
    return (topic, bytes) -> bytes == null ? null : unchecked(() -> read(bytes));
  }

  private byte[] write(String topic, Row row) throws IOException {
    if (!isAvro) {
      return JSON.writeValueAsBytes(row);
    }
    int id = idsByTopic.computeIfAbsent(topic, name -> register(name, row));
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    out.write(ByteBuffer.allocate(HEADER_BYTES).put((byte) 0).putInt(id).array());
    new GenericDatumWriter<GenericRecord>(schema(id))
        .write(toAvro(row, schema(id)), EncoderFactory.get().directBinaryEncoder(out, null));
    return out.toByteArray();
  }

  private Row read(byte[] bytes) throws IOException {
    if (!isAvro) {
      return JSON.readValue(bytes, Row.class);
    }
    Schema schema = schema(ByteBuffer.wrap(bytes).getInt(1));
    int length = bytes.length - HEADER_BYTES;
    return fromAvro(
        new GenericDatumReader<GenericRecord>(schema)
            .read(null, DecoderFactory.get().binaryDecoder(bytes, HEADER_BYTES, length, null)));
  }

  private int register(String topic, Row row) {
    Map<String, String> body = Map.of("schema", schemaOf(row, "KsqlDataSourceSchema").toString());
    return unchecked(() -> ask("/subjects/" + topic + "-value/versions", body)).get("id").asInt();
  }

  private Schema schema(int id) {
    return schemas.computeIfAbsent(
        id,
        key -> {
          JsonNode reply = unchecked(() -> ask("/schemas/ids/" + key, null));
          return new Schema.Parser().parse(reply.get("schema").asText());
        });
  }

  private JsonNode ask(String path, Object body) throws IOException {
    URLConnection connection = URI.create(registry + path).toURL().openConnection();
    if (body != null) {
      connection.setDoOutput(true);
      connection.setRequestProperty("Content-Type", "application/json");
      JSON.writeValue(connection.getOutputStream(), body);
    }
    return JSON.readTree(connection.getInputStream());
  }

  /** Only a number is ever null here. */
  private static Schema schemaOf(Row row, String name) {
    SchemaBuilder.FieldAssembler<Schema> fields =
        SchemaBuilder.record(name).namespace("io.confluent.ksql.avro_schemas").fields();
    row.forEach(
        (column, value) -> {
          if (value instanceof Row struct) {
            fields.name(column).type().optional().type(schemaOf(struct, name + "_" + column));
          } else if (value instanceof String) {
            fields.optionalString(column);
          } else if (value instanceof Double) {
            fields.optionalDouble(column);
          } else if (value instanceof Integer) {
            fields.optionalInt(column);
          } else {
            fields.optionalLong(column);
          }
        });
    return fields.endRecord();
  }

  private static GenericRecord toAvro(Row row, Schema schema) {
    GenericRecord record = new GenericData.Record(schema);
    for (Schema.Field field : schema.getFields()) {
      Object value = row.get(field.name());
      Schema type = field.schema().getTypes().get(1);
      record.put(field.pos(), value instanceof Row struct ? toAvro(struct, type) : value);
    }
    return record;
  }

  private static Row fromAvro(GenericRecord record) {
    Row row = new Row();
    for (Schema.Field field : record.getSchema().getFields()) {
      Object value = record.get(field.pos());
      if (value instanceof GenericRecord struct) {
        value = fromAvro(struct);
      }
      row.put(field.name(), value instanceof CharSequence text ? text.toString() : value);
    }
    return row;
  }

  private interface Io<T> {
    T get() throws IOException;
  }

  private static <T> T unchecked(Io<T> work) {
    try {
      return work.get();
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
