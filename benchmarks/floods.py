"""Samples that are within the stated limits, or just past one, and that cost as much memory as they can.

Each flood makes sample number `n`, and comes with the count that it takes to fill the default model.
"""


def _words(n, count):
    return " ".join(f"{n:x}w{word:x}" for word in range(count))


def new_names(n):
    return {"text": "usual words", **{f"field{n}_{column}": "value" for column in range(10)}}


def long_names_over_arrays(n):
    return {f"{n:01000}": [False] * (9900 if n % 2 else 990)}


def wide_arrays(n):
    return {"readings": [[(n * (row + column)) % 97 for column in range(33)] for row in range(30)]}


def wide_arrays_with_new_names(n):
    return {f"readings{n}": [[n % 10] * 33] * 30}


def long_vectors(n):
    numbers = [(n * column * column + n // 7) % 1009 / 1009 for column in range(4096)]
    return {"_key": n, "label": n % 100, f"embedding{n % 3}": numbers, "text": _words(n, 200)}


def new_classes(n):
    numbers = {f"x{column}": (n * column) % 89 / 7 for column in range(60)}
    return {"label": f"{n % 1500:0250}", "text": _words(n, 20), **numbers}


def words_in_every_class(n):
    words = " ".join(f"w{(n // 998 * 40 + word) % 2600}" for word in range(40))
    return {"_key": n, "label": n % 998, "text": words}


def new_keys(n):
    return {"_key": n, "text": _words(n, 20)}


def megabytes_of_words(n):
    return {"_key": n, "text": _words(n, 95_000)}


def megabytes_of_chinese(n):
    return {"text": "".join(chr(0x4E00 + (at * at + n * at) % 20_011) for at in range(320_000))}


def megabytes_of_objects(n):
    return {"text": "usual words", "items": [{}] * (320_000 if n % 2 else 9000)}


def long_explanations(n):
    return {"_explain": 100, "x" * 1000: " ".join(f"w{(n % 2) * 500 + word}" for word in range(100))}


def everything(n):
    """Keys and words keep the model full, while the other floods take turns."""
    if n % 4000 == 0:
        return (megabytes_of_words, megabytes_of_objects, megabytes_of_chinese)[n // 4000 % 3](n)
    if n % 400 == 1:
        return (wide_arrays, wide_arrays_with_new_names, long_names_over_arrays)[n // 400 % 3](n // 400)
    return (new_classes, new_names, long_explanations)[n // 40 % 3](n // 40) if n % 40 == 2 else new_keys(n)


FLOODS = {
    new_names: 100_000,
    long_names_over_arrays: 1000,
    wide_arrays: 10_000,
    wide_arrays_with_new_names: 3000,
    long_vectors: 9000,
    new_classes: 20_000,
    words_in_every_class: 200_000,
    new_keys: 600_000,
    megabytes_of_words: 80,
    megabytes_of_chinese: 60,
    megabytes_of_objects: 100,
    long_explanations: 20_000,
    everything: 500_000,
}
