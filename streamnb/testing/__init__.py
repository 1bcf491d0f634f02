"""An embedded Kafka broker with faults to inject, for streamnb's tests and for yours."""

from streamnb.testing.broker import Broker, Fault, Record

__all__ = ["Broker", "Fault", "Record"]
