CREATE TABLE results (auction BIGINT, ended BIGINT, began BIGINT, lows BIGINT, jumper BIGINT, jump BIGINT)
WITH (${stream}, 'key.format' = 'raw', 'key.fields' = 'auction', 'value.fields-include' = 'EXCEPT_KEY');

INSERT INTO results
SELECT * FROM (SELECT auction, bidder, price, created, rowtime FROM bid) MATCH_RECOGNIZE (
  PARTITION BY auction ORDER BY rowtime
  MEASURES high.created AS ended, FIRST(low.created) AS began, SUM(low.price) AS lows,
    high.bidder AS jumper, high.price AS jump
  AFTER MATCH SKIP PAST LAST ROW
  PATTERN (low{3} high) WITHIN INTERVAL '10' SECOND
  DEFINE low AS low.price < 100000, high AS high.price >= 10000000
);
