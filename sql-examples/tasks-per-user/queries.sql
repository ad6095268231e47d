SET 'auto.offset.reset' = 'earliest';

-- A count over a table also goes down: when a task moves to another user, and when it is deleted.
CREATE TABLE tasks_per_user AS
  SELECT userid, COUNT(*) AS task_count FROM task_owners GROUP BY userid EMIT CHANGES;
