"""Writes orders with Confluent's serializers, or reads a query's output with their deserializers.

    orders.py write|generated|pinned FORMAT TOPIC BROKER REGISTRY

`write` prints the ids of the key's and the value's schemas. `generated` expects the schema that Freshet
makes from columns, and `pinned` the writer's own.
"""

import sys
import time

from confluent_kafka import Consumer, Producer
from confluent_kafka.serialization import MessageField, SerializationContext
from formats import FORMATS, Format

PATIENCE = 90


def plain(value: object) -> object:
    """Undoes what ksqlDB's own schemas change: names in capitals, and maps as lists of entries."""
    if isinstance(value, dict):
        return {name.lower(): plain(item) for name, item in value.items()}
    if isinstance(value, list):
        if all(isinstance(item, dict) and set(item) == {"key", "value"} for item in value):
            return {item["key"]: item["value"] for item in value}
        return [plain(item) for item in value]
    return value


def write(codec: Format, topic: str, broker: str) -> None:
    producer = Producer({"bootstrap.servers": broker})
    for key, order in codec.records():
        value = codec.serialize("order", order, SerializationContext(topic, MessageField.VALUE))
        key_bytes = codec.serialize("key", key, SerializationContext(topic, MessageField.KEY))
        producer.produce(topic, value, key_bytes)
    if producer.flush(PATIENCE):
        sys.exit("the records were not delivered")
    print(*(int.from_bytes(framed[1:5], "big") for framed in (key_bytes, value)))


def check(codec: Format, topic: str, broker: str, *, pinned: bool) -> None:
    consumer = Consumer({"bootstrap.servers": broker, "group.id": topic, "auto.offset.reset": "earliest"})
    consumer.subscribe([topic])
    wanted = [(key, order) for key, order in codec.records() if order["quantity"] > 0]
    deadline = time.monotonic() + PATIENCE
    for key, order in wanted:
        message = consumer.poll(max(0, deadline - time.monotonic()))
        if message is None or message.error():
            sys.exit(f"{topic} lacks {key}: {message and message.error()}")
        found_key = codec.deserialize(message.key() or b"", SerializationContext(topic, MessageField.KEY))
        found = codec.deserialize(message.value() or b"", SerializationContext(topic, MessageField.VALUE))
        if plain(found_key) != key or (found != order if pinned else plain(found) != plain(order)):
            sys.exit(f"wrote {key} {order}\nread  {found_key} {found}")
    consumer.close()
    print(len(wanted), "records agree")


def main() -> None:
    step, name, topic, broker, url = sys.argv[1:]
    codec = FORMATS[name](url)
    if step == "write":
        write(codec, topic, broker)
    else:
        check(codec, topic, broker, pinned=step == "pinned")


if __name__ == "__main__":
    main()
