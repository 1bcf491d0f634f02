"""The one module of the tests that reaches into private state."""

import uuid


def pose_as(broker, cluster_id, topic, topic_id):
    """Gives the embedded broker and one of its topics the ids of ones that are gone."""
    broker._cluster.id = cluster_id
    broker._cluster.topics[topic].id = uuid.UUID(topic_id)


def replace_msk_tokens(monkeypatch, token):
    """Makes clients that use AWS_MSK_IAM sign in with whatever `token()` returns."""
    monkeypatch.setattr("streamnb.transport.options._MskTokens.token", lambda _: token())
