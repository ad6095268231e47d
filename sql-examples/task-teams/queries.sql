SET 'auto.offset.reset' = 'earliest';

-- Each task with the team that its user was in at the time: the two topics are read in the order of event time.
-- LEFT keeps the task of ben, who is in no team.
CREATE STREAM team_tasks AS
  SELECT t.userid AS userid, t.id AS id, u.team AS team
  FROM open_tasks t
  LEFT JOIN users u ON t.userid = u.userid
  EMIT CHANGES;
