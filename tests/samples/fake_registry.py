"""A small Schema Registry on loopback, to which Confluent's own serializers send their schemas."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from streamnb.arrays.slices import Slices
from streamnb.model import Model
from streamnb.samples.decoding import Decoder
from streamnb.samples.reader import SampleReader
from streamnb.settings import settings_from
from tests.batches import one

CONTEXT = SerializationContext("tickets", MessageField.VALUE)


class Handler(BaseHTTPRequestHandler):
    """Serves the requests that register and fetch a schema."""

    def do_POST(self):
        subject = self.path.split("?")[0].split("/")[2]
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        versions = self.server.subjects.setdefault(subject, [])
        if schema not in versions:
            versions.append(schema)
        version = versions.index(schema) + 1
        number = len(self.server.pages) + 1
        entry = schema | {"id": number, "subject": subject, "version": version}
        self.server.pages |= {f"/schemas/ids/{number}": entry, f"/subjects/{subject}/versions/{version}": entry}
        self.answer(200, entry)

    def do_GET(self):
        self.server.authorizations.append(self.headers["Authorization"])
        path = self.path.split("?")[0]
        if self.server.fault:
            self.answer(self.server.fault, {"error_code": self.server.fault})
            self.server.refused.set()
        elif path in self.server.pages and (path not in self.server.soft_deleted or "deleted=true" in self.path):
            self.answer(200, self.in_format(self.server.pages[path]))
        else:
            self.answer(404, {"error_code": 40403 if path.startswith("/schemas/") else 404, "message": ""})

    def in_format(self, entry):
        """Gives a Protobuf schema as text, as a registry does unless it is asked for the descriptor."""
        serialized = self.server.serializes and "format=serialized" in self.path
        if entry.get("schemaType") == "PROTOBUF" and not serialized:
            return entry | {"schema": 'syntax = "proto3";\nmessage Ticket {}\n'}
        return entry

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class FakeRegistry(ThreadingHTTPServer):
    """A registry that answers every fetch with the status `fault`, while that is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pages = {}
        self.subjects = {}
        self.serializes = True
        self.authorizations = []
        self.fault = None
        self.soft_deleted = set()
        self.refused = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.client = SchemaRegistryClient({"url": self.url})

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def avro(self, schema, value):
        message = AvroSerializer(self.client, schema)(value, CONTEXT)
        self.authorizations.clear()
        return message

    def protobuf(self, message, **options):
        value = ProtobufSerializer(type(message), self.client, options)(message, CONTEXT)
        self.authorizations.clear()
        return value

    def settings(self, **samples):
        return settings_from({"samples": {"format": "avro", "registry": self.url} | samples, "metrics": {"listen": ""}})


def learned(settings, messages):
    """The description of a model that was taught the messages, and why it refused each row that it did."""
    model = Model(settings)
    packed = Decoder(settings.samples).decode(Slices.of(messages))
    result = model.learn(one(SampleReader(model.settings).read(packed, labeled=True)))
    return model.describe(), {row: problem.message for row, problem in result.problems.items()}
