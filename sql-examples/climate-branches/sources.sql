-- Readings as CSV, with no key. Two lines of the input are bad: they are skipped, counted and logged.
CREATE STREAM readings (country STRING, state STRING, temperature DOUBLE, humidity DOUBLE, measured BIGINT)
  WITH (KAFKA_TOPIC = 'readings', VALUE_FORMAT = 'DELIMITED', PARTITIONS = 1, TIMESTAMP = 'measured');

-- A branch writes to streams that exist.
CREATE STREAM humid (country STRING, state STRING, temperature DOUBLE, humidity DOUBLE)
  WITH (KAFKA_TOPIC = 'humid', VALUE_FORMAT = 'JSON', PARTITIONS = 1);

CREATE STREAM cold (country STRING, state STRING, temperature DOUBLE, humidity DOUBLE)
  WITH (KAFKA_TOPIC = 'cold', VALUE_FORMAT = 'JSON', PARTITIONS = 1);
