"""The same three orders in each format, with that format's serializer and deserializer.

Each order's schema refers to the address's, which is registered on its own.
"""

import base64
import datetime as dt
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

Record = dict[str, Any]

SCHEMAS = Path(__file__).parent / "schemas"


class Format(ABC):
    def __init__(self, url: str) -> None:
        self.settings = {"url": url}
        self.registry = SchemaRegistryClient(self.settings)

    def records(self) -> list[tuple[Record, Record]]:
        """Keys and orders: a full one, one that the queries filter out, and one that is nearly empty."""
        full = {
            "quantity": 2,
            "address": {"city": "Tromsø 😀", "floor": -1},
            "lines": [{"sku": "a", "weight": 0.25}, {"sku": "ø" * 200, "weight": -1e300}],
            "labels": {"rush": 2**63 - 1},
            "status": "PAID",
            "price": Decimal("-1234567.89"),
            "placed": dt.datetime(1969, 12, 31, 23, 59, 58, 123000, dt.UTC),
            "due": dt.date(2024, 2, 29),
            "opens": dt.time(23, 59, 1, 999000),
            "seal": b"\x00\xff",
        }
        sparse = full | {
            "quantity": 2**31 - 1,
            "address": None,
            "lines": [],
            "labels": {},
            "status": "NEW",
            "seal": b"",
        }
        orders = [full, full | {"quantity": 0}, sparse]
        return [(self.spell({"id": number}), self.spell(order)) for number, order in enumerate(orders, 1)]

    def spell(self, value: Any) -> Any:
        """`value` as this format's library holds it."""
        if isinstance(value, dict):
            return {name: self.spell(item) for name, item in value.items()}
        return self.spell_scalar(value)

    def spell_scalar(self, value: Any) -> Any:
        return value

    def schema(self, name: str, suffix: str, language: str, address: str) -> Schema:
        references = []
        if name == "order":
            subject = f"address-{suffix}"
            self.registry.register_schema(subject, self.schema("address", suffix, language, address))
            references.append(SchemaReference(address, subject, 1))
        return Schema((SCHEMAS / f"{name}.{suffix}").read_text(), language, references)

    @abstractmethod
    def serialize(self, name: str, record: Record, context: SerializationContext) -> bytes: ...

    @abstractmethod
    def deserialize(self, data: bytes, context: SerializationContext) -> object: ...


class Avro(Format):
    def serialize(self, name: str, record: Record, context: SerializationContext) -> bytes:
        return bytes(AvroSerializer(self.registry, self.schema(name, "avsc", "AVRO", "shop.Address"))(record, context))

    def deserialize(self, data: bytes, context: SerializationContext) -> object:
        return AvroDeserializer(self.registry)(data, context)


class JsonSchema(Format):
    def spell_scalar(self, value: Any) -> Any:
        """As Kafka Connect writes its logical types."""
        match value:
            case Decimal():
                return float(value)
            case dt.datetime():
                return round(value.timestamp() * 1000)
            case dt.date():
                return (value - dt.date(1970, 1, 1)).days
            case dt.time():
                return ((value.hour * 60 + value.minute) * 60 + value.second) * 1000 + value.microsecond // 1000
            case bytes():
                return base64.b64encode(value).decode()
        return value

    def serialize(self, name: str, record: Record, context: SerializationContext) -> bytes:
        return bytes(JSONSerializer(self.schema(name, "json", "JSON", "address.json"), self.registry)(record, context))

    def deserialize(self, data: bytes, context: SerializationContext) -> object:
        """It also validates the record against the schema that the record names."""
        return JSONDeserializer(None, schema_registry_client=self.registry)(data, context)


class Protobuf(Format):
    def spell(self, value: Any) -> Any:
        if isinstance(value, dict):
            value = {name: item for name, item in value.items() if item is not None}
        return super().spell(value)

    def spell_scalar(self, value: Any) -> Any:
        """As in Protobuf's JSON mapping."""
        match value:
            case Decimal():
                unscaled = int(value * 100).to_bytes(4, "big", signed=True)
                return {"value": self.spell_scalar(unscaled), "precision": 9, "scale": 2}
            case dt.datetime():
                return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
            case dt.date():
                return {"year": value.year, "month": value.month, "day": value.day}
            case dt.time():
                clock = {"hours": value.hour, "minutes": value.minute, "seconds": value.second}
                return clock | {"nanos": value.microsecond * 1000}
            case bytes():
                return base64.b64encode(value).decode()
        return value

    def records(self) -> list[tuple[Record, Record]]:
        """The mapping quotes 64-bit numbers."""

        def quoted(numbers: Record) -> Record:
            return {name: str(number) for name, number in numbers.items()}

        return [(quoted(key), order | {"labels": quoted(order["labels"])}) for key, order in super().records()]

    @staticmethod
    def built_in_files() -> descriptor_pb2.FileDescriptorSet:
        """What the schemas import and nobody registers, each after what it needs."""
        files = descriptor_pb2.FileDescriptorSet()
        google = ["protobuf/descriptor", "protobuf/timestamp", "type/date", "type/timeofday"]
        for name in [f"google/{name}" for name in google] + ["confluent/meta", "confluent/type/decimal"]:
            descriptor_pool.Default().FindFileByName(f"{name}.proto").CopyToProto(files.file.add())
        return files

    def compile(self, folder: Path, *names: str) -> descriptor_pool.DescriptorPool:
        with tempfile.TemporaryDirectory() as scratch:
            given, made = Path(scratch, "given"), Path(scratch, "made")
            given.write_bytes(self.built_in_files().SerializeToString())
            flags = [f"-I{folder}", f"--descriptor_set_in={given}", f"--descriptor_set_out={made}", "--include_imports"]
            subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *flags, *names], check=True)
            pool = descriptor_pool.DescriptorPool()
            for file in descriptor_pb2.FileDescriptorSet.FromString(made.read_bytes()).file:
                pool.Add(file)
        return pool

    @cached_property
    def compiled(self) -> descriptor_pool.DescriptorPool:
        return self.compile(SCHEMAS, "key.proto", "order.proto")

    def serialize(self, name: str, record: Record, context: SerializationContext) -> bytes:
        message = message_factory.GetMessageClass(self.compiled.FindMessageTypeByName(f"shop.{name.title()}"))
        return bytes(ProtobufSerializer(message, self.registry)(json_format.ParseDict(record, message()), context))

    def deserialize(self, data: bytes, context: SerializationContext) -> object:
        """With a class made from the schema that the record names: by `protoc`, if Freshet wrote that schema."""
        schema_id = int.from_bytes(data[1:5], "big")
        text = self.registry.get_schema(schema_id).schema_str or ""
        if "{" in text:
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "sink.proto").write_text(text)
                file = self.compile(Path(folder), "sink.proto").FindFileByName("sink.proto")
        else:
            file = self.compiled.FindFileByName(
                descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(text)).name
            )
        message = message_factory.GetMessageClass(next(iter(file.message_types_by_name.values())))
        # Given a registry, the deserializer asks it for a descriptor, which Apicurio does not make from text.
        registry = SchemaRegistryClient(self.settings)
        serves_descriptor = "{" not in (registry.get_schema(schema_id, fmt="serialized").schema_str or "")
        deserializer = ProtobufDeserializer(message, schema_registry_client=registry if serves_descriptor else None)
        return json_format.MessageToDict(
            deserializer(data, context), always_print_fields_with_no_presence=True, preserving_proto_field_name=True
        )


FORMATS: dict[str, Callable[[str], Format]] = {
    "AVRO": Avro,
    "JSON_SR": JsonSchema,
    "PROTOBUF": Protobuf,
}
