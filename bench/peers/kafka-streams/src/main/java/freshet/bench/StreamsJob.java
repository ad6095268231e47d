package freshet.bench;

import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;

/** Runs one workload on Kafka Streams, until it is killed. */
public final class StreamsJob {
  private StreamsJob() {}

  /** Takes a query's name, JSON or AVRO, and then settings as KEY=VALUE. */
  public static void main(String[] arguments) {
    if (arguments.length < 2) {
      throw new IllegalArgumentException("usage: StreamsJob QUERY JSON|AVRO [KEY=VALUE]...");
    }
    Properties settings = tunedSettings();
    for (int index = 2; index < arguments.length; index++) {
      String[] setting = arguments[index].split("=", 2);
      settings.put(setting[0], setting[1]);
    }
    String job = settings.getProperty(StreamsConfig.APPLICATION_ID_CONFIG);
    String query = arguments[0];
    int applications =
        Map.of("pipeline", Pipeline.QUERIES, "fan-out", Queries.FILTERS).getOrDefault(query, 1);
    // At the default of a megabyte, fifty applications' fetches would fill the heap.
    settings.put(
        StreamsConfig.consumerPrefix(ConsumerConfig.MAX_PARTITION_FETCH_BYTES_CONFIG),
        Math.min(1 << 20, (12 << 20) / applications));
    // As in ksqlDB, each query is an application of its own.
    for (int output = 0; output < applications; output++) {
      Properties own = new Properties();
      own.putAll(settings);
      own.put(StreamsConfig.APPLICATION_ID_CONFIG, job + "-" + output);
      start(new Queries(job, arguments[1].equals("AVRO"), output).build(query, own), own);
    }
  }

  private static void start(Topology topology, Properties settings) {
    KafkaStreams streams = new KafkaStreams(topology, settings);
    streams.setStateListener(
        (state, before) -> {
          if (state == KafkaStreams.State.ERROR) {
            Runtime.getRuntime().halt(1);
          }
        });
    streams.start();
  }

  private static Properties tunedSettings() {
    Properties settings = new Properties();
    settings.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
    settings.put(StreamsConfig.TOPOLOGY_OPTIMIZATION_CONFIG, StreamsConfig.OPTIMIZE);
    settings.put(StreamsConfig.ROCKSDB_CONFIG_SETTER_CLASS_CONFIG, SharedRocksMemory.class);
    settings.put(StreamsConfig.ENABLE_METRICS_PUSH_CONFIG, false);
    settings.put(StreamsConfig.producerPrefix(ProducerConfig.BATCH_SIZE_CONFIG), 256 * 1024);
    settings.put(StreamsConfig.producerPrefix(ProducerConfig.LINGER_MS_CONFIG), 250);
    // As Freshet's: the default of 100 ms would stall each transaction that follows closely on one.
    settings.put(StreamsConfig.producerPrefix(ProducerConfig.RETRY_BACKOFF_MS_CONFIG), 10);
    settings.put(StreamsConfig.consumerPrefix(ConsumerConfig.FETCH_MAX_WAIT_MS_CONFIG), 100);
    // Fifty threads on few cores can take longer than the default of 10 s while they start.
    settings.put(StreamsConfig.producerPrefix(ProducerConfig.TRANSACTION_TIMEOUT_CONFIG), 60_000);
    return settings;
  }
}
