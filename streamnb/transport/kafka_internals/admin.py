"""The admin client, with the few things that its public methods cannot do."""

from typing import Any

from kafka import KafkaAdminClient
from kafka.net.selector import NetworkSelector

from streamnb.transport.faults import Refused
from streamnb.transport.kafka_internals.connections import open_client


class AdminClient:
    """kafka-python's admin client, whose own methods are those of `public`."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.public = open_client(KafkaAdminClient, NetworkSelector, options)

    def describe(self, topics: list[str]) -> dict[str, Any]:
        """Asks for the cluster's id and these topics in one request."""
        return dict(self.public._manager.run(self.public._get_cluster_metadata, topics))

    def refusal(self) -> Refused | None:
        """Why the last connection was turned down, if trying again cannot help."""
        refusal: Refused | None = self.public._manager.refusal
        return refusal

    def forget_coordinators(self) -> None:
        """Drops the known coordinators, or the client would go on asking one that has moved."""
        self.public._manager.cluster._coordinators.clear()
