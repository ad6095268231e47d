-- Small, so every server holds all of it, and a move can look its goods up without leaving its vehicle's partition.
CREATE GLOBAL TABLE weights (goods STRING PRIMARY KEY, kg INT)
  WITH (KAFKA_TOPIC = 'weights', VALUE_FORMAT = 'JSON', PARTITIONS = 1);

CREATE TABLE payloads (vehicle STRING PRIMARY KEY, max_kg INT, since BIGINT)
  WITH (KAFKA_TOPIC = 'payloads', VALUE_FORMAT = 'JSON', PARTITIONS = 1, TIMESTAMP = 'since');

-- The action is 'load' or 'unload'.
CREATE STREAM moves (vehicle STRING KEY, goods STRING, action STRING, moved BIGINT)
  WITH (KAFKA_TOPIC = 'moves', VALUE_FORMAT = 'JSON', PARTITIONS = 1, TIMESTAMP = 'moved');
