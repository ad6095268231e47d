-- The bot makes five calls around the turn of a minute.
CREATE STREAM api_calls (client STRING KEY, path STRING, called BIGINT)
  WITH (KAFKA_TOPIC = 'api_calls', VALUE_FORMAT = 'JSON', PARTITIONS = 1, TIMESTAMP = 'called');
