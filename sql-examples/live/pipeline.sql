-- What `make run` starts. generate.sh feeds the topic, and a task's time is when it was written.
CREATE STREAM tasks (id STRING KEY, userid STRING, status STRING)
  WITH (KAFKA_TOPIC = 'tasks', VALUE_FORMAT = 'JSON', PARTITIONS = 2);

CREATE STREAM finished_tasks AS
  SELECT id, userid FROM tasks WHERE status = 'DONE' EMIT CHANGES;

CREATE TABLE tasks_per_minute AS
  SELECT userid, TIMESTAMPTOSTRING(WINDOWSTART, 'HH:mm') AS starting, COUNT(*) AS task_count
  FROM tasks
  WINDOW TUMBLING (SIZE 1 MINUTE, GRACE PERIOD 10 SECONDS)
  GROUP BY userid
  EMIT CHANGES;
