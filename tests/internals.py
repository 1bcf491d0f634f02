"""The one module of the tests that reaches into private state."""

import gc
import uuid
from types import FunctionType, ModuleType

import numpy as np

from streamnb import process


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


def model_of(classifier):
    return classifier._model


def learned_state(classifier):
    return classifier._model._learned


def fit_of(model):
    """The fit that a Model answers with."""
    return model._tuner.fit


def resident_bytes():
    return process._resident_bytes()


def array_bytes(root):
    """The bytes in all the arrays that can be reached from an object, whether it counts them or not."""
    seen = {}
    buffers = {}
    waiting = [root]
    while waiting:
        found = waiting.pop()
        if id(found) in seen or isinstance(found, type | ModuleType | FunctionType):
            continue
        seen[id(found)] = found
        if isinstance(found, np.ndarray):
            while isinstance(found.base, np.ndarray):
                found = found.base
            buffers[id(found)] = found.nbytes
        else:
            waiting += gc.get_referents(found)
    return sum(buffers.values())
