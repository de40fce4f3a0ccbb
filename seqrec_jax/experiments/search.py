"""The results of a search."""

from dataclasses import dataclass
from typing import Any

from seqrec_jax.config.settings import Settings
from seqrec_jax.recommender import Recommender
from seqrec_jax.summary import metrics_table
from seqrec_jax.text_tables import Table

_SHOWN = 5


@dataclass(frozen=True, repr=False)
class Search:
    """What `tune` found.

    Attributes:
      metric: The validation metric that chose the winner.
      trials: A row for each: its number, state, score, epochs, seconds and settings.
      winner: The number of the best.
      settings: What that one changed; pass them to `train`.
      flagfile: The text of `best.cfg`, with every setting of the winner.
      recommender: The winner, with its test metrics.
    """

    metric: str
    trials: list[dict[str, Any]]
    winner: int
    settings: Settings
    flagfile: str
    recommender: Recommender

    def table(self) -> Table:
        return trials_table(self.trials, self.metric)

    def __repr__(self) -> str:
        return f"{self.table()}\n\n{metrics_table(self.recommender.metrics)}"

    def _repr_html_(self) -> str:
        return self.table().html() + self.recommender._repr_html_()


def trials_table(trials: list[dict[str, Any]], metric: str) -> Table:
    """The best trials, side by side, and the first: the model's defaults."""
    done = [row for row in trials if row["state"] == "complete"]
    best = sorted(done, key=lambda row: row[metric], reverse=metric != "rmse")
    shown = best[:_SHOWN] + [row for row in best[_SHOWN:] if row is trials[0]]
    names = {name: None for row in shown for name in row if name != "state"}
    header, *rows = ([x, *(_text(row.get(x, "")) for row in shown)] for x in names)
    note = (
        f"Validation scores of {len(shown)} of {len(trials)} trials, best first. Trial "
        f"{trials[0]['trial']} has the defaults."
    )
    return Table(header, rows, note)


def _text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
