SET 'auto.offset.reset' = 'earliest';

-- The three largest countries of each continent, keyed by continent and place. When one is deleted or shrinks, the next
-- moves up. Only the places that change are written, and a place left empty gets a tombstone.
CREATE TABLE top_countries WITH (KEY_FORMAT = 'JSON') AS
  SELECT continent, ROW_NUMBER() OVER (PARTITION BY continent ORDER BY size DESC) AS place, name, code, population, size
  FROM countries
  QUALIFY place <= 3;
