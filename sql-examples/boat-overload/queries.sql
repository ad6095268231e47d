SET 'auto.offset.reset' = 'earliest';

-- What each vehicle carries after each move.
CREATE STREAM loads AS
  SELECT m.vehicle AS vehicle,
         SUM(CASE WHEN m.action = 'load' THEN w.kg ELSE -w.kg END) OVER (PARTITION BY m.vehicle) AS load_kg
  FROM moves m
  JOIN weights w ON m.goods = w.goods;

-- A warning for each move that leaves a vehicle above its limit.
CREATE STREAM overloads AS
  SELECT l.vehicle AS vehicle,
         'overloaded! ' + CAST(l.load_kg AS STRING) + ' > ' + CAST(p.max_kg AS STRING) AS warning
  FROM loads l
  JOIN payloads p ON l.vehicle = p.vehicle
  WHERE l.load_kg > p.max_kg;
