-- Readings as CSV, with no key. Two lines of the input are bad: they are skipped, counted and logged.
CREATE STREAM climate_events (country STRING, state STRING, temperature DOUBLE, humidity DOUBLE, measured BIGINT)
  WITH (KAFKA_TOPIC = 'climate_events', VALUE_FORMAT = 'DELIMITED', PARTITIONS = 1, TIMESTAMP = 'measured');
