SET 'auto.offset.reset' = 'earliest';

-- A window takes late tasks until the latest event time seen is two seconds past its end. So t4 still counts, and t6,
-- which arrives after t5 has closed the window, is dropped.
CREATE TABLE timely_counts AS
  SELECT userid,
         TIMESTAMPTOSTRING(WINDOWSTART, 'dd-MM-yyyy HH:mm:ss', 'UTC') AS window_start,
         TIMESTAMPTOSTRING(WINDOWEND, 'dd-MM-yyyy HH:mm:ss', 'UTC') AS window_end,
         COUNT(*) AS task_count
  FROM delayed_tasks
  WINDOW TUMBLING (SIZE 5 SECONDS, GRACE PERIOD 2 SECONDS)
  GROUP BY userid
  EMIT CHANGES;
