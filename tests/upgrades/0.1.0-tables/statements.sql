-- data.tar.gz is the data directory that release 0.1.0 left after these statements.
CREATE TABLE orders (id INT PRIMARY KEY, shop STRING, vip BOOLEAN, cents INT)
  WITH (KAFKA_TOPIC='orders', VALUE_FORMAT='JSON', PARTITIONS=2);
CREATE TABLE special AS SELECT shop, COUNT(*) AS n FROM orders WHERE vip OR cents > 100 GROUP BY shop;
CREATE TABLE large AS SELECT shop, COUNT(*) AS n, SUM(cents) AS cents FROM orders WHERE cents > 100 GROUP BY shop;
CREATE TABLE by_kind AS
  SELECT CASE WHEN vip THEN 'vip' ELSE 'plain' END AS kind, COUNT(*) AS n FROM orders GROUP BY CASE WHEN vip THEN 'vip' ELSE 'plain' END;
CREATE TABLE points AS
  SELECT shop, SUM(CASE WHEN vip THEN 10 ELSE 1 END) AS points, STDDEV_SAMP(cents) AS spread FROM orders GROUP BY shop;
INSERT INTO orders VALUES (1, 'a', NULL, 500);
INSERT INTO orders VALUES (2, 'a', TRUE, 50);
INSERT INTO orders VALUES (3, 'a', FALSE, 200);
