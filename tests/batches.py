def one(batches):
    """The batch that a small tape is read into."""
    (samples,) = batches
    return samples
