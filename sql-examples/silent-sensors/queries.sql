SET 'auto.offset.reset' = 'earliest';

CREATE STREAM silent_sensors WITH (KAFKA_TOPIC = 'silent_sensors') AS
  SELECT sensor, last_heard FROM heartbeats MATCH_RECOGNIZE (
    PARTITION BY sensor ORDER BY ROWTIME
    MEASURES beat.ROWTIME AS last_heard, next_beat.ROWTIME AS heard_again
    SHOW TIMEOUT MATCHES
    AFTER MATCH SKIP TO NEXT ROW
    PATTERN (beat next_beat) WITHIN INTERVAL '5' MINUTE
  )
  WHERE heard_again IS NULL;
