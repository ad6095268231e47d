CREATE STREAM valid_bids WITH (KAFKA_TOPIC = '${output}0') AS
  SELECT auction, bidder, price, channel, created FROM bid WHERE price >= 200;

CREATE STREAM big_bids WITH (KAFKA_TOPIC = '${output}1') AS
  SELECT * FROM valid_bids WHERE price >= 1000000;

CREATE STREAM search_bids WITH (KAFKA_TOPIC = '${output}2') AS
  SELECT * FROM valid_bids WHERE channel = 'search';

CREATE STREAM social_bids WITH (KAFKA_TOPIC = '${output}3') AS
  SELECT * FROM valid_bids WHERE channel = 'social';

CREATE STREAM watched_auctions WITH (KAFKA_TOPIC = '${output}4') AS
  SELECT id, seller, category FROM auction WHERE category <= 11;

CREATE STREAM offers WITH (KAFKA_TOPIC = '${output}5') AS
  SELECT b.auction, b.bidder, b.price, a.category, b.created
  FROM big_bids b JOIN watched_auctions a WITHIN 7 DAYS GRACE PERIOD 7 DAYS ON b.auction = a.id;

CREATE STREAM placed_offers WITH (KAFKA_TOPIC = '${output}6') AS
  SELECT o.bidder, o.auction, o.price, o.category, p.region
  FROM offers o JOIN bidders p ON o.bidder = p.id;

CREATE TABLE region_totals WITH (KAFKA_TOPIC = '${output}7') AS
  SELECT region, COUNT(*) AS bids, SUM(price) AS total FROM placed_offers GROUP BY region;

CREATE TABLE top_offers WITH (KAFKA_TOPIC = '${output}8', KEY_FORMAT = 'JSON') AS
  SELECT category, ROW_NUMBER() OVER (PARTITION BY category ORDER BY price DESC, created) AS place,
    auction, price, created
  FROM offers
  QUALIFY place <= 10;

CREATE TABLE search_totals WITH (KAFKA_TOPIC = '${output}9') AS
  SELECT auction, WINDOWEND AS window_end, AS_VALUE(auction) AS id, COUNT(*) AS bids, SUM(price) AS total
  FROM search_bids WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 0 SECONDS)
  GROUP BY auction;

CREATE TABLE social_trends WITH (KAFKA_TOPIC = '${output}10') AS
  SELECT auction, WINDOWEND AS window_end, AS_VALUE(auction) AS id, COUNT(*) AS bids, SUM(price) AS total
  FROM social_bids WINDOW HOPPING (SIZE 10 SECONDS, ADVANCE BY 2 SECONDS, GRACE PERIOD 0 SECONDS)
  GROUP BY auction;

CREATE TABLE big_spenders WITH (KAFKA_TOPIC = '${output}11') AS
  SELECT bidder, WINDOWEND AS window_end, AS_VALUE(bidder) AS id, COUNT(*) AS bids, SUM(price) AS total
  FROM big_bids WINDOW TUMBLING (SIZE 1 MINUTE, GRACE PERIOD 7 DAYS)
  GROUP BY bidder;
