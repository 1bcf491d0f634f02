"""`Classifier` beside scikit-learn on batches of dicts, and beside River on one dict a call."""

import time
from functools import partial
from itertools import cycle

from river import feature_extraction, naive_bayes
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.naive_bayes import GaussianNB, MultinomialNB

from streamnb import Classifier

BATCH = 1000
SECONDS = 1.0


def rate(work, inputs, size):
    work(inputs[0])
    started = time.perf_counter()
    for done, given in enumerate(cycle(inputs), 1):
        work(given)
        if (elapsed := time.perf_counter() - started) > SECONDS:
            return done * size / elapsed


def features(sample):
    return {key: value for key, value in sample.items() if key not in ("id", "label") and value is not None}


def scikit_learn(samples):
    """Functions that learn and answer a batch: with a HashingVectorizer for text, or else a DictVectorizer."""
    classes = sorted({sample["label"] for sample in samples})
    is_text = "text" in samples[0]
    hasher = HashingVectorizer(n_features=2**17, norm=None, alternate_sign=False)
    columns = DictVectorizer(sparse=False).fit([{}] if is_text else map(features, samples))
    model = MultinomialNB() if is_text else GaussianNB()

    def matrix(batch):
        return hasher.transform([sample["text"] for sample in batch]) if is_text else columns.transform(batch)

    def learn(batch):
        model.partial_fit(matrix(batch), [sample["label"] for sample in batch], classes)

    learn(samples)
    return learn, lambda batch: model.predict_proba(matrix(batch))


def river(samples):
    """A function that answers one request, and the requests. Of mixed fields, River can take only the numbers."""
    if "text" in samples[0]:
        model = feature_extraction.BagOfWords(on="text") | naive_bayes.MultinomialNB()
        requests = list(map(features, samples))
    else:
        model = naive_bayes.GaussianNB()
        requests = [
            {key: value for key, value in features(sample).items() if not isinstance(value, str)} for sample in samples
        ]
    for request, sample in zip(requests, samples, strict=True):
        model.learn_one(request, sample["label"])
    return model.predict_proba_one, requests


def measure(samples, _folder):
    batches = [samples[first : first + BATCH] for first in range(0, len(samples) - BATCH + 1, BATCH)]
    requests = [list(map(features, batch)) for batch in batches]
    ours = Classifier()
    learn, answer = scikit_learn(samples)
    ours.learn(samples)
    yield "answer 1,000 dicts", partial(rate, ours.predict, requests, BATCH), partial(rate, answer, requests, BATCH)
    yield "answer one dict", partial(rate, ours.predict, requests[0], 1), partial(rate, *river(samples), 1)
    yield "learn 1,000 dicts", partial(rate, ours.learn, batches, BATCH), partial(rate, learn, batches, BATCH)
