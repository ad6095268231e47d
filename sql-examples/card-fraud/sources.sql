-- Card A is probed and then robbed. B is probed only twice, and C too slowly.
CREATE STREAM card_charges (card STRING KEY, cents INT, charged BIGINT)
  WITH (KAFKA_TOPIC = 'card_charges', VALUE_FORMAT = 'JSON', PARTITIONS = 1, TIMESTAMP = 'charged');
