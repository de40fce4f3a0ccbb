"""A claim, and the results that it is judged by."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple


class Result(NamedTuple):
    """A finished run's folder and metrics, and the test metric that a finding reads."""

    folder: str
    metrics: dict[str, Any]
    metric: str

    @property
    def score(self) -> float:
        return self.metrics["test"][self.metric]

    @property
    def noise(self) -> float:
        """Twice the standard error, were the queries independent."""
        queries = self.metrics["test"]["queries"]
        if self.metric == "rmse":
            return 2 * self.score / math.sqrt(2 * queries)
        return 2 * math.sqrt(self.score * (1 - self.score) / queries)

    @property
    def speed(self) -> float:
        return self.metrics["timing"]["targets_per_s"]

    @property
    def parameters(self) -> int:
        return self.metrics["model"]["parameters"]

    @property
    def table_share(self) -> float:
        return self.metrics["model"]["table_parameters"] / self.parameters

    def by(self, metric: str) -> "Result":
        return self._replace(metric=metric)

    def beats(self, *others: "Result") -> bool:
        sign = -1 if self.metric == "rmse" else 1
        return all(sign * (self.score - x.score) > x.noise for x in others)

    def ties(self, other: "Result") -> bool:
        return not self.beats(other) and not other.beats(self)

    def gain_over(self, other: "Result") -> float:
        return self.score / other.score - 1


class Finding(NamedTuple):
    """A published claim, or a question that the paper left open.

    Attributes:
      data: The benchmark that it is tried on.
      claim: In a sentence.
      recipes: Flagfiles under `configs/`, by their labels in the table.
      parts: From their results, in that order: each part of the claim, and if it held.
        None for an open question.
      metric: The test metric that is compared.
      beside: What else the table shows of each result.
      evaluate: A flag for `seqrec evaluate`, if the runs are to be scored under it.
      caveat: What the verdict leaves out.
    """

    data: str
    claim: str
    recipes: dict[str, str]
    parts: Callable[..., dict[str, bool]] | None
    metric: str = "recall@20"
    beside: Callable[[Result], str] | None = None
    evaluate: str | None = None
    caveat: str = ""


def also(*metrics: str) -> Callable[[Result], str]:
    return lambda result: ", ".join(
        f"{title(metric)} {result.by(metric).score:.4f}" for metric in metrics
    )


def title(metric: str) -> str:
    return metric.capitalize() if metric.startswith("recall") else metric.upper()
