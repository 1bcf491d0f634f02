"""The settings that the worker shares with the library: samples, model and predictions."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from streamnb import members
from streamnb.errors import SettingsError
from streamnb.settings.values import Section, seconds, size

Count = Annotated[int, Meta(ge=0)]
Limit = Annotated[int, Meta(ge=1)]
Probability = Annotated[float, Meta(ge=0, le=1)]
Share = Annotated[float, Meta(gt=0, le=1)]
Scalar = str | bool | int | float
Filter = dict[str, Scalar | list[Scalar]]
"""Each path must hold its value, or one of its values."""

MIN_MEMORY = 64 * 2**10
MAX_EXPLAIN = 100

_TEXTBOOK_DEFAULTS = {"text": "multinomial", "covariance": "diagonal", "alpha": 1.0}
"""The settings that only textbook scoring reads."""


class SampleSettings(Section, frozen=True):
    """`[samples]`: how a message is decoded, and which of its fields are the label, the key and the evidence."""

    format: Literal["json", "msgpack", "text", "avro", "protobuf"] = "json"
    registry: str = ""
    registry_auth: str = ""
    root: str = ""
    label: str = "label"
    id: str = "id"
    key: str | list[str] = "_key"
    time: str = "_time"
    tenant: str = ""
    ignore_tenants: list[str | int] = []
    aliases: dict[str, str | int | bool] = {}
    ignore: list[str] = []
    only: list[str] = []
    fields: dict[str, Literal["number", "category", "text", "html", "time", "record", "vector"] | list[Scalar]] = {}
    labeled_when: Filter = {}
    unlabeled_when: Filter = {}
    retract_when: Filter = {}
    max_size: str = "1MB"
    max_depth: Annotated[int, Meta(ge=1, le=200)] = 32
    max_fields: Limit = 1000

    def __post_init__(self) -> None:
        size(self.max_size, "samples.max_size")
        if self.format in ("avro", "protobuf") and not self.registry:
            raise SettingsError(f'samples.format = "{self.format}" needs the registry\'s URL in samples.registry')
        if self.ignore_tenants and not self.tenant:
            raise SettingsError("samples.ignore_tenants needs the path of the tenant in samples.tenant")

    @property
    def max_bytes(self) -> int:
        return size(self.max_size, "samples.max_size")


class ModelSettings(Section, frozen=True):
    """`[model]`: how evidence is scored, how large the model may grow, and how fast it forgets."""

    scoring: Literal["auto", "textbook"] = "auto"
    text: Literal["multinomial", "binary", "bernoulli", "complement"] = "multinomial"
    covariance: Literal["diagonal", "full", "shared"] = "diagonal"
    alpha: Annotated[float, Meta(ge=1e-12, le=1e12)] = 1.0
    prior: Literal["smoothed", "empirical", "uniform"] | dict[str, Share] = "smoothed"
    max_memory: str = "256MB"
    max_classes: Annotated[int, Meta(ge=2)] = 1000
    half_life: str | Limit | None = None
    drift: Literal["auto", "off"] = "auto"
    encoder: str = ""

    def __post_init__(self) -> None:
        if self.max_bytes < MIN_MEMORY:
            raise SettingsError("model.max_memory must be at least 64KB")
        if isinstance(self.half_life, str):
            seconds(self.half_life, "model.half_life")
        if isinstance(self.prior, dict) and sum(self.prior.values()) > 1 + 1e-9:
            raise SettingsError("the shares in model.prior add up to more than 1")
        for key, default in _TEXTBOOK_DEFAULTS.items():
            if self.scoring == "auto" and getattr(self, key) != default:
                raise SettingsError(f'auto scoring ignores model.{key}: remove it, or set model.scoring = "textbook"')
        if self.text == "complement" and isinstance(self.prior, dict):
            raise SettingsError('model.text = "complement" has no prior: remove the shares in model.prior')

    @property
    def max_bytes(self) -> int:
        return size(self.max_memory, "model.max_memory")


class PredictionSettings(Section, frozen=True):
    """`[predictions]`: what an answer holds, and when the model abstains."""

    top: Count = 3
    min_learned: Count = 2
    min_confidence: Probability = 0.0
    min_familiarity: Probability = 0.0
    thresholds: dict[str, Share] = {}
    explain: Annotated[int, Meta(ge=0, le=MAX_EXPLAIN)] = 0
    echo: list[str] = []
    headers: list[str] = []

    def __post_init__(self) -> None:
        if taken := [name for name in self.echo if name.removeprefix("$.") in members.ALL]:
            raise SettingsError(f"a prediction has a {taken[0]!r} of its own: remove it from predictions.echo")


def teaching(samples: SampleSettings, model: ModelSettings) -> dict[str, Any]:
    """Returns the settings that decide what a record adds to the statistics, by their dotted names.

    Snapshots hold a digest of the result, so it must not change.
    `samples.ignore` is left out: a model can follow a longer list by dropping those fields.
    `samples.tenant` and `model.encoder` are there only if they are set.
    """
    sample_keys = ("root", "label", "id", "key", "time", "only", "fields", "labeled_when", "retract_when")
    tenant_keys = ["tenant"] if samples.tenant else []
    model_keys = ("scoring", "text", "covariance", "half_life", *(["encoder"] if model.encoder else []))
    of_samples = {f"samples.{key}": getattr(samples, key) for key in (*sample_keys, *tenant_keys)}
    of_model = {f"model.{key}": getattr(model, key) for key in model_keys}
    return of_samples | of_model
