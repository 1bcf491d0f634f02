"""`streamnb inspect`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from streamnb.cli.models import load
from streamnb.cli.options import Options
from streamnb.cli.terminal import print_json
from streamnb.model import Model
from streamnb.settings.learning import teaching
from streamnb.snapshots import read_snapshot
from streamnb.snapshots.progress import Progress


def run(path: Path, tokens: int, options: Options) -> None:
    snapshot = read_snapshot(path)
    model = load(snapshot, options)
    facts = _facts(model, tokens) | {"progress": _progress(snapshot.progress)}
    if options.as_json:
        print_json(facts)
    else:
        from streamnb.cli.display import show_model

        show_model(facts)


def _facts(model: Model, tokens: int) -> dict[str, Any]:
    description = model.describe(tokens)
    gauges = model.gauges()
    settings = model.settings
    commonest_first = sorted(description.classes, key=lambda name: -description.classes[name])
    return {
        "learned": model.learned,
        "tokens": gauges.tokens,
        "keys": gauges.keys,
        "bytes": gauges.bytes,
        "classes": {name: description.classes[name] for name in commonest_first},
        "fields": [field._asdict() for field in sorted(description.fields, key=lambda field: -field.worth)],
        "telling": {name: [token._asdict() for token in found] for name, found in description.telling.items()},
        "settings": teaching(settings.samples, settings.model) | {"samples.ignore": settings.samples.ignore},
    }


def _progress(progress: Progress | None) -> dict[str, Any] | None:
    """Describes how far a worker's snapshot had read. A trained model has no progress."""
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
