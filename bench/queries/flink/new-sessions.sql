CREATE TABLE results (closes BIGINT, opens BIGINT, person BIGINT, visits BIGINT)
WITH (${stream});

INSERT INTO results
SELECT MAX(created) + 10000, MIN(created), id, COUNT(*)
FROM TABLE(SESSION(TABLE visits PARTITION BY id, DESCRIPTOR(rowtime), INTERVAL '10' SECOND))
GROUP BY id, window_start, window_end;
