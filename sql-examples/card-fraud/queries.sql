SET 'auto.offset.reset' = 'earliest';

CREATE STREAM card_alerts WITH (KAFKA_TOPIC = 'card_alerts') AS
  SELECT * FROM card_charges MATCH_RECOGNIZE (
    PARTITION BY card ORDER BY ROWTIME
    MEASURES COUNT(small.*) AS probes, large.cents AS cents
    PATTERN (small{3,} large) WITHIN INTERVAL '10' MINUTE
    DEFINE small AS cents < 200, large AS cents > 50000
  );
