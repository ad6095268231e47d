CREATE TABLE results (auction BIGINT, created BIGINT, price BIGINT, bids BIGINT, total BIGINT)
WITH (${stream}, 'key.format' = 'raw', 'key.fields' = 'auction', 'value.fields-include' = 'EXCEPT_KEY');

INSERT INTO results
SELECT auction, created, price, COUNT(*) OVER frame, SUM(price) OVER frame
FROM bid
WINDOW frame AS (PARTITION BY auction ORDER BY rowtime RANGE BETWEEN INTERVAL '1' SECOND PRECEDING AND CURRENT ROW);
