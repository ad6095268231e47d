SET 'auto.offset.reset' = 'earliest';

-- One query reads each reading once, and gives it to the first branch that matches. Aysen is humid and cold, and goes
-- only to the first; INSERT ALL would write it to both.
INSERT FIRST
  WHEN humidity > 50 THEN INTO humid
  WHEN temperature < 0 THEN INTO cold
SELECT country, state, temperature, humidity FROM readings;

-- A warning when one country is both humid and cold within a minute.
CREATE STREAM climate_warnings WITH (KAFKA_TOPIC = 'climate_warnings') AS
  SELECT c.country AS country, c.state AS state, c.temperature AS temperature, h.humidity AS humidity
  FROM humid h
  JOIN cold c WITHIN 60 SECONDS GRACE PERIOD 10 SECONDS ON h.country = c.country;
