"""Prometheus metrics. docs/operations.md lists them."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from zonat_client.client import Client
from zonat_client.records import StudyState

LATENCIES = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
COUNTS = ("succeeded", "failed", "running", "reissued", "imported")


class _StudyCollector(Collector):
    """Read from the store at each scrape, so the figures outlast a restart."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def collect(self) -> Iterator[Metric]:
        trials = GaugeMetricFamily("zonat_trials", "Trials by what became of them", labels=["study", "kind"])
        budget = GaugeMetricFamily("zonat_budget", "Evaluations that the study may spend", labels=["study"])
        state = GaugeMetricFamily("zonat_study_state", "1 for the study's state", labels=["study", "state"])
        for status in self._client.list_studies():
            budget.add_metric([status.name], status.budget)
            for count in COUNTS:
                trials.add_metric([status.name, count], getattr(status, count))
            for possible in StudyState:
                state.add_metric([status.name, possible], status.state == possible)
        yield from (trials, budget, state)


class Metrics:
    def __init__(self, client: Client) -> None:
        self.registry = registry = CollectorRegistry()
        self.calls = Counter("zonat_calls", "Calls by status code", ["method", "code"], registry=registry)
        self.seconds = Histogram(
            "zonat_call_seconds", "Time to answer", ["method"], buckets=LATENCIES, registry=registry
        )
        registry.register(_StudyCollector(client))
        ProcessCollector(registry=registry)
