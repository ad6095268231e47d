SET 'auto.offset.reset' = 'earliest';

CREATE STREAM over_limit WITH (KAFKA_TOPIC = 'over_limit') AS
  SELECT client, path,
         COUNT(*) OVER (PARTITION BY client ORDER BY ROWTIME
                        RANGE BETWEEN INTERVAL '1' MINUTE PRECEDING AND CURRENT ROW) AS recent
  FROM api_calls
  QUALIFY recent > 3;
