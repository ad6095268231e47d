SET 'auto.offset.reset' = 'earliest';

-- The readings are split in two, and written as JSON. Each record keeps its event time.
CREATE STREAM high_humidity WITH (KAFKA_TOPIC = 'high_humidity', VALUE_FORMAT = 'JSON') AS
  SELECT country, state, temperature, humidity FROM climate_events WHERE humidity > 50;

CREATE STREAM low_temp WITH (KAFKA_TOPIC = 'low_temp', VALUE_FORMAT = 'JSON') AS
  SELECT country, state, temperature, humidity FROM climate_events WHERE humidity <= 50 AND temperature < 0;

-- A warning when one country is both humid and cold within a minute. Sikkim is read exactly 60 seconds after Kerala
-- and joins it; Kashmir, a millisecond later, does not.
CREATE STREAM warnings WITH (KAFKA_TOPIC = 'warnings') AS
  SELECT l.country AS country, l.state AS state, l.temperature AS temperature, h.humidity AS humidity
  FROM high_humidity h
  JOIN low_temp l WITHIN 60 SECONDS GRACE PERIOD 10 SECONDS ON h.country = l.country
  EMIT CHANGES;
