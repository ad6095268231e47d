SET 'auto.offset.reset' = 'earliest';

-- One click for each address, until it has been quiet for two minutes. A dropped click extends the silence, and a click
-- with no address always passes.
CREATE STREAM distinct_clicks WITH (VALUE_FORMAT = 'JSON') AS
  SELECT ip, url FROM site_clicks
  DEDUPLICATE BY ip WITHIN 2 MINUTES;
