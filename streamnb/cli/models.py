"""`streamnb inspect` and `merge`, and how commands load and save a model."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click
import msgspec
from msgspec.structs import replace

from streamnb.cli.options import Options
from streamnb.cli.reading import check_target
from streamnb.cli.terminal import counted, note, print_json
from streamnb.errors import SnapshotError, StreamnbError
from streamnb.files.names import find
from streamnb.model import Model
from streamnb.settings.learning import teaching
from streamnb.snapshots import Snapshot, read_snapshot, save_model
from streamnb.snapshots.progress import Progress
from streamnb.text import printable


def load(snapshot: Snapshot, options: Options, ignore: Sequence[str] = ()) -> Model:
    """The model under the settings that it was saved with, but for those that the user overrides."""
    model = Model.restore(snapshot.state)
    settings = options.settings(base=msgspec.to_builtins(model.settings))
    ignore = [find(name, model.field_names) or name for name in ignore]
    settings = replace(settings, samples=replace(settings.samples, ignore=[*settings.samples.ignore, *ignore]))
    return model if settings == model.settings else Model.restore(model.state(keep_samples=True), settings)


def save(
    model: Model, target: Path, keep_samples: bool, options: Options, warnings: list[str], facts: dict[str, Any]
) -> None:
    save_model(model, target, keep_samples=keep_samples)
    if (keys := model.gauges().keys) and not keep_samples:
        warnings = [
            *warnings,
            f"The model was saved without its {counted(keys, 'key')}, so a later correction of one would count "
            "beside the sample and not in its place: add --keep-samples to keep them.",
        ]
    for warning in warnings:
        note(warning)
    facts = {"warnings": warnings} | facts
    if model.class_count < 2:
        note("The model has fewer than two classes, so it cannot answer until it learns another.")
    if options.as_json:
        print_json({"model": printable(str(target)), "learned": model.learned, "classes": model.class_count} | facts)
    else:
        sizes = f"{counted(model.learned, 'sample')} in {counted(model.class_count, 'class')}"
        click.echo(printable(f"Wrote {target}: {sizes}."))


def inspect(path: Path, tokens: int, options: Options) -> None:
    from streamnb.cli.display import show_model

    snapshot = read_snapshot(path)
    facts = _facts(load(snapshot, options), tokens) | {"progress": _progress(snapshot.progress)}
    (print_json if options.as_json else show_model)(facts)


def merge(paths: Sequence[Path], target: Path, keep_samples: bool, options: Options) -> None:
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
    save(merged, target, keep_samples, options, [], {})


def _facts(model: Model, tokens: int) -> dict[str, Any]:
    description = model.describe(tokens)
    gauges = model.gauges()
    return {
        "learned": model.learned,
        "tokens": gauges.tokens,
        "keys": gauges.keys,
        "bytes": gauges.bytes,
        "classes": dict(sorted(description.classes.items(), key=lambda entry: -entry[1])),
        "fields": [field._asdict() for field in sorted(description.fields, key=lambda field: -field.worth)],
        "telling": {name: [token._asdict() for token in found] for name, found in description.telling.items()},
        "settings": teaching(model.settings.samples, model.settings.model)
        | {"samples.ignore": model.settings.samples.ignore},
    }


def _progress(progress: Progress | None) -> dict[str, Any] | None:
    if progress is None:
        return None
    return {
        "time": datetime.fromtimestamp(progress.time, UTC).isoformat(timespec="seconds"),
        "lineage": progress.lineage.name,
        "cluster_id": progress.lineage.cluster_id,
        "topic_id": progress.lineage.topic_id,
        "skips": list(map(str, progress.lineage.skips)),
        "lost": progress.lost,
        "offsets": [
            {"partition": partition, "first": progress.first.get(partition), "next": offset}
            for partition, offset in sorted(progress.next.items())
        ],
    }
