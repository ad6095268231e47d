-- The cellar's sensor says nothing from minute 4 to minute 12.
CREATE STREAM heartbeats (sensor STRING KEY, sent BIGINT)
  WITH (KAFKA_TOPIC = 'heartbeats', VALUE_FORMAT = 'JSON', PARTITIONS = 1, TIMESTAMP = 'sent');
