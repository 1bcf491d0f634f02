"""Finds the files of the encoder that a setting names, and knows them again by their content."""

import hashlib
import os
import re
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from streamnb.samples.encoding import hub
from streamnb.samples.encoding.layout import EXAMPLE, POOLING, EncoderError, needed_among, network_among

_LIBRARIES = ("onnxruntime", "tokenizers", "huggingface_hub")
_HUB_NAME = re.compile(r"(?!.*(?:--|\.\.))\w(?:[\w.-]*\w)?/\w(?:[\w.-]{0,94}\w)?", re.ASCII)


@dataclass(frozen=True)
class EncoderFiles:
    """An encoder on the disk. Two are equal if their content is."""

    digest: str
    name: str = field(compare=False)
    folder: Path = field(compare=False)
    network: str = field(compare=False)
    size: int = field(compare=False)


def find_files(name: str) -> EncoderFiles:
    """Finds a folder, or else a model of Hugging Face, which is downloaded unless it is in the cache."""
    if not all(map(find_spec, _LIBRARIES)):
        raise EncoderError("model.encoder needs an extra: pip install 'streamnb[encoder]'")
    try:
        folder = _folder(name)
        needed = needed_among(name, _listing(folder))
        stats = {folder / file: (folder / file).stat() for file in needed}
        digests = [_digest(path, stat.st_size, stat.st_ctime_ns) for path, stat in stats.items()]
    except OSError as error:
        raise EncoderError.of(name, f"cannot be read ({error}): let this user read its files") from None
    digest = hashlib.sha256(b"".join(digests)).hexdigest()[:16]
    return EncoderFiles(digest, name, folder, needed[-1], sum(stat.st_size for stat in stats.values()))


def _folder(name: str) -> Path:
    folder = Path(os.path.expanduser(name))  # noqa: PTH111  Path's own raises for an unknown user.
    if folder.is_dir():
        return folder
    if not _HUB_NAME.fullmatch(name):
        raise EncoderError.of(
            name, f"is no folder: name the one that holds the encoder, or a model of Hugging Face such as {EXAMPLE}"
        )
    cached = hub.cached_folder(name)
    return cached if cached and network_among(_listing(cached)) else hub.download(name)


def _listing(folder: Path) -> list[str]:
    """The files in the places where an encoder has any."""
    paths = [*folder.iterdir(), *folder.glob("onnx/*"), folder / POOLING]
    return [path.relative_to(folder).as_posix() for path in paths if path.is_file()]


@lru_cache(maxsize=64)
def _digest(path: Path, *_version: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
