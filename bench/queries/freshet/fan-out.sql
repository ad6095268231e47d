CREATE STREAM results${number} WITH (KAFKA_TOPIC = '${output}${number}') AS
  SELECT * FROM bid WHERE price % 50 = ${number};
