-- Ann pays. Ben adds two items, looks around and leaves.
CREATE STREAM cart_events (shopper STRING KEY, action STRING, item STRING, happened BIGINT)
  WITH (KAFKA_TOPIC = 'cart_events', VALUE_FORMAT = 'JSON', PARTITIONS = 1, TIMESTAMP = 'happened');
