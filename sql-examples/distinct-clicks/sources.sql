-- Clicks as CSV, with no key. Two have no address.
CREATE STREAM site_clicks (ip STRING, url STRING, clicked BIGINT)
  WITH (KAFKA_TOPIC = 'site_clicks', VALUE_FORMAT = 'DELIMITED', PARTITIONS = 1, TIMESTAMP = 'clicked');
