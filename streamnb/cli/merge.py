"""`streamnb merge`."""

from collections.abc import Sequence
from pathlib import Path

from streamnb.cli.models import load, save
from streamnb.cli.options import Options
from streamnb.cli.reading import check_target
from streamnb.errors import SnapshotError, StreamnbError
from streamnb.snapshots import read_snapshot


def run(paths: Sequence[Path], target: Path, keep_samples: bool, options: Options) -> None:
    check_target(target)
    if len({path.resolve() for path in paths}) < len(paths):
        raise StreamnbError("a model is named twice, so its samples would count twice: name each once")
    merged = load(read_snapshot(paths[0]), options)
    for path in paths[1:]:
        other = load(read_snapshot(path), options)
        try:
            merged.merge(other)
        except StreamnbError as error:
            raise SnapshotError(f"cannot merge {path} with {paths[0]}: {error}") from None
    save(merged, target, keep_samples, options, warnings=[], facts={})
