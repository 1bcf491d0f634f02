import numpy as np

from streamnb import Classifier
from streamnb.samples.channels import field_of
from tests.internals import learned_state


def learned(samples, **settings):
    model = Classifier(**settings)
    model.learn(samples)
    return model


def shares(model, sample):
    return model.predict(sample, top=None)[0].probabilities


def table(model, samples):
    """Every probability, with the classes in the order of their names."""
    return np.array([[p for _, p in sorted(one.probabilities.items())] for one in model.predict(samples, top=None)])


def accuracy(model, samples):
    answers = model.predict(samples)
    return np.mean([answer.label == str(sample["label"]) for answer, sample in zip(answers, samples, strict=True)])


def statistics_of(model):
    """Every count and moment, by (class, field, what), whatever the model's own numbering."""
    state = learned_state(model)
    statistics = state.statistics
    classes = state.classes.names
    fields = state.fields.names
    found = {(name, None, "weight"): weight for name, weight in state.class_weights().items()}
    entries = statistics.counts.entries()
    for token, label, count in zip(entries.tokens, entries.labels, entries.counts, strict=True):
        if count:
            field = fields[field_of(entries.columns[token])]
            found[classes[label], field, int(entries.hashes[token])] = statistics.decay * count
    counts, means, squares = statistics.moments.alone
    for field, dim in zip(fields, statistics.moments.dims, strict=True):
        for label in counts[:, dim].nonzero()[0] if dim >= 0 else ():
            found[classes[label], field, "mean"] = means[label, dim]
            found[classes[label], field, "variance"] = squares[label, dim] / counts[label, dim]
    return found


def tickets(count, seed=0, classes=3, noise=0.0):
    """Text, a category and two correlated numbers, each of which tells a part of the class."""
    random = np.random.default_rng(seed)
    samples = []
    for number, label in enumerate(random.integers(classes, size=count).tolist()):
        words = [f"c{label}w{n}" for n in random.integers(30, size=random.integers(3))]
        words += [f"w{n}" for n in random.integers(200, size=7)]
        x = random.normal(label, 1.5)
        samples.append(
            {
                "id": f"{seed}-{number}",
                "label": int(random.integers(classes)) if random.random() < noise else label,
                "text": " ".join(words),
                "plan": f"p{(label + random.integers(3)) % 5}",
                "x": x,
                "y": x + random.normal(label % 2, 0.7),
            }
        )
    return samples
