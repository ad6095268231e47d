SET 'auto.offset.reset' = 'earliest';

-- Users with more than three tasks in a quarter of an hour. A window includes its start and not its end, so t8, at
-- 09:45:00 exactly, is the first task of the next one.
CREATE TABLE busy_users AS
  SELECT userid,
         TIMESTAMPTOSTRING(WINDOWSTART, 'dd-MM-yyyy HH:mm:ss', 'UTC') AS window_start,
         TIMESTAMPTOSTRING(WINDOWEND, 'dd-MM-yyyy HH:mm:ss', 'UTC') AS window_end,
         COUNT(*) AS task_count
  FROM assigned_tasks
  WINDOW TUMBLING (SIZE 15 MINUTES)
  GROUP BY userid
  HAVING COUNT(*) > 3
  EMIT CHANGES;
