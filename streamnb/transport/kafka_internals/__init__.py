"""Every private name of kafka-python that streamnb relies on.

The client has no public way to take or give whole batches. These classes reach below its record
layer, and leave connections, TLS, SASL, metadata, groups, sequences and retries to it. They change only
the clients that they open, so any other in the process stays as kafka-python made it.
"""

from streamnb.transport.kafka_internals.admin import AdminClient
from streamnb.transport.kafka_internals.consumer import BatchConsumer
from streamnb.transport.kafka_internals.producer import BatchProducer
from streamnb.transport.kafka_internals.topic_ids import commits, id_as_text, offsets_in

__all__ = ["AdminClient", "BatchConsumer", "BatchProducer", "commits", "id_as_text", "offsets_in"]
