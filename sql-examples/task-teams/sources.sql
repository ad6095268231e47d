-- `created` is event time, in milliseconds since 1970. It becomes each row's ROWTIME.
CREATE STREAM open_tasks (id STRING KEY, userid STRING, status STRING, created BIGINT)
  WITH (KAFKA_TOPIC = 'open_tasks', VALUE_FORMAT = 'JSON', PARTITIONS = 1, TIMESTAMP = 'created');

CREATE TABLE users (userid STRING PRIMARY KEY, team STRING, created BIGINT)
  WITH (KAFKA_TOPIC = 'users', VALUE_FORMAT = 'JSON', PARTITIONS = 1, TIMESTAMP = 'created');
