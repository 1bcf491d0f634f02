"""The one module of the tests that reaches into private state."""

import uuid


def pose_as(broker, cluster_id, topic, topic_id):
    """Gives the embedded broker and one of its topics the ids of ones that are gone."""
    broker._cluster.id = cluster_id
    broker._cluster.topics[topic].id = uuid.UUID(topic_id)


def replace_msk_tokens(monkeypatch, token):
    """Makes clients that use AWS_MSK_IAM sign in with whatever `token()` returns."""
    monkeypatch.setattr("streamnb.transport.options._MskTokens.token", lambda _: token())


def upgrade(broker):
    """Makes the embedded broker speak the newest protocol that it can."""
    broker._cluster.version = None


def send_request(admin, request):
    """Sends a request for which kafka-python's admin client has no method, and returns the response."""
    return admin._manager.run(admin._manager.send, request)
