from streamnb.arrays.slices import Slices
from streamnb.samples.channels import VALUE, WORD, channel_of, field_of
from streamnb.samples.decoding import Decoder
from streamnb.samples.packed import pack_rows
from streamnb.samples.reader import SampleReader
from streamnb.settings import settings_from
from tests.batches import one


def read(rows, labeled=True, scoring="textbook", **settings):
    """Reads one batch. `rows` are message values if they are bytes, and else Python objects."""
    settings = settings_from({"samples": settings, "model": {"scoring": scoring}})
    is_encoded = any(isinstance(row, bytes) for row in rows)
    packed = Decoder(settings.samples).decode(Slices.of(rows)) if is_encoded else pack_rows(rows)
    return one(SampleReader(settings).read(packed, labeled=labeled))


def spelled(samples, token):
    spellings = samples.evidence.spellings
    return spellings.text[spellings.starts[token] :][:2000].tobytes().partition(b"\0")[0].decode()


def numbers_of(samples, row):
    numbers = samples.evidence.numbers
    cells = range(*numbers.starts[row : row + 2])
    return {samples.plan.fields[numbers.fields[cell]]: numbers.values[cell] for cell in cells}


def evidence(samples, row=0):
    """A row's words as a list, its category as a set and its number as a float, by field."""
    tokens = samples.evidence.tokens
    names = samples.plan.fields
    found = numbers_of(samples, row)
    for token in range(*tokens.starts[row : row + 2]):
        field = field_of(tokens.columns[token])
        channel = channel_of(tokens.columns[token])
        if channel == WORD:
            found.setdefault(names[field], []).append(spelled(samples, token))
        elif channel == VALUE:
            found.setdefault(names[field], set()).add(spelled(samples, token))
    return found


def reasons(samples):
    return {row: problem.reason for row, problem in samples.problems.items()}
