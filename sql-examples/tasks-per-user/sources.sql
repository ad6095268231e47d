-- A table keeps the latest row for each key. A null value deletes the key.
CREATE TABLE task_owners (id STRING PRIMARY KEY, userid STRING, status STRING)
  WITH (KAFKA_TOPIC = 'task_owners', VALUE_FORMAT = 'JSON', PARTITIONS = 1);
