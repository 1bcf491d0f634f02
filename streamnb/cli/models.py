"""How commands load and save a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import msgspec
from msgspec.structs import replace

from streamnb.cli.options import Options
from streamnb.cli.terminal import counted, note, print_json
from streamnb.files.names import find
from streamnb.model import Model
from streamnb.snapshots import Snapshot, save_model
from streamnb.text import printable


def load(snapshot: Snapshot, options: Options, ignore: Sequence[str] = ()) -> Model:
    """Restores the model under the settings that it was saved with, but for those that the user overrides."""
    model = Model.restore(snapshot.state)
    settings = options.settings(base=msgspec.to_builtins(model.settings))
    ignore = [find(name, model.field_names) or name for name in ignore]
    samples = replace(settings.samples, ignore=[*settings.samples.ignore, *ignore])
    settings = replace(settings, samples=samples)
    if settings == model.settings:
        return model
    return Model.restore(model.state(keep_samples=True), settings)


def save(
    model: Model, target: Path, keep_samples: bool, options: Options, warnings: list[str], facts: dict[str, Any]
) -> None:
    """Writes the model and reports it, with the warnings. `facts` join the result under --json."""
    save_model(model, target, keep_samples=keep_samples)
    keys = model.gauges().keys
    if keys and not keep_samples:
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
