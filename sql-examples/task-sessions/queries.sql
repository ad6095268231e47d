SET 'auto.offset.reset' = 'earliest';

-- A user's session goes on until more than five seconds pass with no task. Its bounds are part of its key, so a
-- session that grows is deleted, and written again with its new end.
CREATE TABLE task_sessions AS
  SELECT userid,
         TIMESTAMPTOSTRING(WINDOWSTART, 'dd-MM-yyyy HH:mm:ss', 'UTC') AS window_start,
         TIMESTAMPTOSTRING(WINDOWEND, 'dd-MM-yyyy HH:mm:ss', 'UTC') AS window_end,
         COUNT(*) AS task_count
  FROM started_tasks
  WINDOW SESSION (5 SECONDS)
  GROUP BY userid
  EMIT CHANGES;
