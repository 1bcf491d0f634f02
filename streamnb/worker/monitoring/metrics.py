"""Every metric, declared once. `topic` is a topic's job: labeled, unlabeled or feedback.

Every replica learns the same records, so metrics of learning are compared across replicas, never summed.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, disable_created_metrics

from streamnb.arrays.jit import Flags
from streamnb.model import REASONS, Answers
from streamnb.model.learning.keys import OUTCOMES
from streamnb.worker.checkpoints.saver import SaveStatus
from streamnb.worker.inputs.batches import JOBS
from streamnb.worker.monitoring.collectors import BatchHistogram, ClassCounter, ClassNames, Readings

PREFIX = "streamnb_"
LATENCY_BOUNDS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600)
CONFIDENCE_BOUNDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
FAMILIARITY_BOUNDS = (0.01, 0.05, 0.1, 0.25, 0.5, 0.75)


class Metrics:
    """One worker's metrics, in a registry of their own."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self.save_statuses: Callable[[], dict[str, SaveStatus]] = dict
        self._classes = ClassNames()
        self._lost_labels = 0
        ProcessCollector(registry=self.registry)
        self._declare_flow()
        self._declare_learning()
        self._declare_model()
        self._declare_answers()
        self._declare_quality()
        self._declare_snapshots()
        self._start_at_zero()

    def show_lost_labels(self, total: int) -> None:
        """Raises the counter to `total`, which is for the model's whole life and comes again at every start."""
        self.lost.labels("labeled").inc(max(total - self._lost_labels, 0))
        self._lost_labels = max(total, self._lost_labels)

    def count_answers(self, answers: Answers, skipped: Flags) -> None:
        """Counts what the answers say, however they are delivered."""
        labeled = (answers.labels >= 0) & ~skipped
        self.predicted.add(answers.classes, answers.labels[labeled])
        self.confidence.observe(answers.confidence[labeled])
        self.familiarity.observe(answers.familiarity[(answers.confidence > 0) & ~skipped])
        self.tokens.inc(answers.tokens)
        self.unknown_tokens.inc(answers.unknown_tokens)
        if answers.reasons.any():
            counts = np.bincount(answers.reasons[~skipped]).tolist()
            for reason, count in zip(REASONS, counts, strict=False):
                if reason and count:
                    self.reasons.labels(reason).inc(count)

    def _declare_flow(self) -> None:
        self.ready = self._gauge("ready", "1 once caught up with the labels, while Kafka is in reach")
        self.waiting = self._gauge("waiting_for_labels", "1 while requests wait for a trained model")
        self.lag = self._gauge("lag_records", "Offsets not yet finished in this replica's partitions", "topic")
        self.partitions = self._gauge("assigned_partitions", "Partitions that this replica reads", "topic")
        self.rebalances = self._counter("rebalances_total", "Times this replica joined its group", "topic")
        self.bad = self._counter("bad_records_total", "Records sent to the dead-letter topic", "topic", "reason")
        self.skipped = self._counter(
            "skipped_records_total", "Tombstones, and records that a filter or a rewind passed over", "topic"
        )
        self.lost = self._counter("lost_records_total", "Offsets that left the log before they were read", "topic")
        self.aborted = self._counter("aborted_transactions_total", "Transactions whose requests were read again")
        self.busy = self._counter("busy_seconds_total", "Time that the loop spent learning and answering")

    def _declare_learning(self) -> None:
        self.learned = self._counter("samples_learned_total", "Samples that this process has learned")
        self.last_learned = self._gauge(
            "last_learned_timestamp_seconds", "When this process last learned a sample, or else started"
        )
        self.last_learned.set_to_current_time()
        self.keyed = self._counter(
            "keyed_samples_total", "Keyed samples: new, replaced, stale, retracted or unknown", "outcome"
        )
        self.evicted = self._counter("evicted_tokens_total", "Tokens and values dropped to stay in max_memory")
        self.late_labels = self._counter("late_labels_total", "Feedback written to the labeled topic as samples")

    def _declare_model(self) -> None:
        self.model_samples = self._gauge("model_samples", "Samples learned in the model's whole life")
        self.model_classes = self._gauge("model_classes", "Classes in the model")
        self.model_fields = self._gauge("model_fields", "Fields in the model")
        self.model_tokens = self._gauge("model_tokens", "Distinct tokens and values in the model")
        self.model_bytes = self._gauge("model_bytes", "Memory that the model uses")
        self.model_limit = self._gauge("model_limit_bytes", "Memory that the model may use")
        self.model_keys = self._gauge("model_keys", "Keys whose samples can still be corrected")
        self.oldest_key = self._gauge(
            "model_oldest_key_timestamp_seconds", "How far back corrections reach; NaN without keys"
        )
        self.oldest_key.set(math.nan)
        self.drift = self._gauge("model_drift_ratio", "The share of each answer that comes from the recent past")
        self.generation = self._gauge("lineage_generation", "Rises with each rewind; replicas should agree")

    def _declare_answers(self) -> None:
        self.predictions = self._counter("predictions_total", "Predictions that Kafka has acknowledged")
        self.reasons = self._counter("prediction_reasons_total", "Predictions that carry a reason", "reason")
        self.predicted = self._by_class("predicted_classes_total", "Predictions by their label")
        self.latency = self._histogram(
            "request_latency_seconds", "From a request's timestamp to its answer's acknowledgement", LATENCY_BOUNDS
        )
        self.confidence = self._histogram(
            "prediction_confidence", "The confidence of predictions that have a label", CONFIDENCE_BOUNDS
        )
        self.familiarity = self._histogram(
            "request_familiarity", "How like the labeled samples the requests are", FAMILIARITY_BOUNDS
        )
        self.tokens = self._counter("request_tokens_total", "Tokens and values in requests")
        self.unknown_tokens = self._counter("request_unknown_tokens_total", "Those that the model did not know")

    def _declare_quality(self) -> None:
        self.actual = self._by_class(
            "quality_actual_total", "Weight of labeled samples scored before learning, by their label"
        )
        self.guessed = self._by_class("quality_predicted_total", "Weight of those samples, by predicted label")
        self.correct = self._by_class("quality_correct_total", "Weight of those that were predicted rightly")
        self.log_loss = self._counter("quality_log_loss_total", "Weighted log loss of those samples, in nats")

    def _declare_snapshots(self) -> None:
        self._by_store("snapshot_age_seconds", "For how long learned labels have gone unsaved", "age")
        self._by_store("snapshot_bytes", "The size of the last snapshot", "size")
        self._by_store("snapshots_total", "Snapshots written", "written")
        self._by_store("snapshot_failures_total", "Snapshots that could not be written", "failures")
        self.headroom = self._gauge(
            "retention_headroom_ratio",
            "The share of the labeled log that the snapshot on disk has passed, in the worst partition. "
            "At 0, retention is about to take labels that it lacks",
        )
        self.headroom.set(1)

    def _start_at_zero(self) -> None:
        """Creates the known series, since Prometheus sees no increase in one that first appears above zero."""
        for counter, values in (
            (self.lost, JOBS),
            (self.skipped, JOBS),
            (self.keyed, OUTCOMES),
            (self.reasons, REASONS[1:]),
        ):
            for value in values:
                counter.labels(value)

    def _counter(self, name: str, help: str, *labels: str) -> Counter:
        return Counter(PREFIX + name, help, labels, registry=self.registry)

    def _gauge(self, name: str, help: str, *labels: str) -> Gauge:
        return Gauge(PREFIX + name, help, labels, registry=self.registry)

    def _histogram(self, name: str, help: str, bounds: Sequence[float]) -> BatchHistogram:
        return BatchHistogram(PREFIX + name, help, bounds, self.registry)

    def _by_class(self, name: str, help: str) -> ClassCounter:
        return ClassCounter(PREFIX + name, help, self._classes, self.registry)

    def _by_store(self, name: str, help: str, field: str) -> None:
        def read() -> dict[str, float]:
            return {store: getattr(status, field) for store, status in self.save_statuses().items()}

        Readings(PREFIX + name, help, "store", read, self.registry)
