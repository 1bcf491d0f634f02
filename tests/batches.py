from streamnb.samples.packed import pack_rows
from streamnb.samples.reader import SampleReader


def one(batches):
    """The batch that a few rows are read into."""
    (samples,) = batches
    return samples


def batch_for(model, samples, *, labeled):
    """A few dicts, as one batch that was read under the model's settings."""
    return one(SampleReader(model.settings).read(pack_rows(samples), labeled=labeled))
