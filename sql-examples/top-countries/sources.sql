-- The last three lines of the input delete two countries and shrink a third.
CREATE TABLE countries (code STRING PRIMARY KEY, name STRING, continent STRING, population BIGINT, size BIGINT)
  WITH (KAFKA_TOPIC = 'countries', VALUE_FORMAT = 'JSON', PARTITIONS = 1);
