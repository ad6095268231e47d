SET 'auto.offset.reset' = 'earliest';

-- Each task with its event time as text. Without the last argument, the zone is the server's.
CREATE STREAM stamped_tasks AS
  SELECT id, userid, TIMESTAMPTOSTRING(ROWTIME, 'dd-MM-yyyy HH:mm:ss.SSS', 'UTC') AS timestamp
  FROM new_tasks
  EMIT CHANGES;
