SET 'auto.offset.reset' = 'earliest';

CREATE STREAM abandoned_carts WITH (KAFKA_TOPIC = 'abandoned_carts') AS
  SELECT shopper, last_item FROM cart_events MATCH_RECOGNIZE (
    PARTITION BY shopper ORDER BY ROWTIME
    MEASURES added.item AS last_item, paid.ROWTIME AS paid_at
    SHOW TIMEOUT MATCHES
    PATTERN (added viewed* paid) WITHIN INTERVAL '30' MINUTE
    DEFINE added AS action = 'add', viewed AS action = 'view', paid AS action = 'pay'
  )
  WHERE paid_at IS NULL;
