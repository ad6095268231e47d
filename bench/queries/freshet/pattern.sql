CREATE STREAM results WITH (KAFKA_TOPIC = '${output}') AS
  SELECT * FROM bid MATCH_RECOGNIZE (
    PARTITION BY auction ORDER BY ROWTIME
    MEASURES high.created AS ended, FIRST(low.created) AS began, SUM(low.price) AS lows,
      high.bidder AS jumper, high.price AS jump
    PATTERN (low{3} high) WITHIN 10 SECONDS
    DEFINE low AS price < 100000, high AS price >= 10000000
  );
