-- `created` is event time, in milliseconds since 1970. It becomes each row's ROWTIME.
CREATE STREAM new_tasks (id STRING KEY, userid STRING, status STRING, created BIGINT)
  WITH (KAFKA_TOPIC = 'new_tasks', VALUE_FORMAT = 'JSON', PARTITIONS = 1, TIMESTAMP = 'created');
