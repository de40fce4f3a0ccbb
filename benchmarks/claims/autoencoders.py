"""Kuchaiev and Ginsburg (2017). MovieLens stands in for Netflix."""

import json
from pathlib import Path

from claims.results import Finding, Result

_DEEP = "deep-autoencoder-ml-100k"


def _variant(name: str) -> str:
    return f"findings/{_DEEP}-{name}"


def _epochs_to_baseline(result: Result) -> float:
    lines = Path(result.folder, "log.jsonl").read_text().splitlines()
    watched = [x for x in map(json.loads, lines) if "validation" in x]
    ahead = (
        x["epoch"]
        for x in watched
        if x["validation"]["rmse"] < x["validation"]["baseline_rmse"]
    )
    return next(ahead, float("inf"))


def _pace(result: Result) -> str:
    epochs = _epochs_to_baseline(result)
    when = "never" if epochs == float("inf") else f"after {epochs} epochs"
    return f"ahead of the biases {when}"


def _baseline(result: Result) -> str:
    return f"biases alone {result.by('baseline_rmse').score:.4f}"


_OTHERS = ("elu", "leaky-relu", "relu", "relu6", "swish", "sigmoid", "tanh")

FINDINGS = [
    Finding(
        "ml-100k",
        "Activations with a negative part, such as SELU, train best.",
        {"selu": _DEEP} | {name: _variant(name) for name in _OTHERS},
        lambda selu, elu, leaky, relu, relu6, swish, sigmoid, tanh: {
            "SELU over the ReLUs": selu.beats(relu, relu6),
            "SELU over swish": selu.beats(swish),
            "SELU over sigmoid and tanh": selu.beats(sigmoid, tanh),
        },
        "rmse",
    ),
    Finding(
        "ml-100k",
        "SELU and heavy dropout let a deep model train without pre-training, even on "
        "little data.",
        {
            "12 layers": _variant("12-layers"),
            "no dropout": _variant("12-layers-no-dropout"),
        },
        lambda deep, undropped: {
            "beating the biases": deep.score + deep.noise
            < deep.by("baseline_rmse").score,
            "dropout helping": deep.beats(undropped),
        },
        "rmse",
        _baseline,
    ),
    Finding(
        "ml-100k",
        "Re-feeding speeds up training and improves generalisation.",
        {
            "without": _DEEP,
            "with": _variant("refed"),
            "the paper's recipe, without": _variant("paper-no-refeeding"),
            "with, too": f"{_DEEP}-paper",
        },
        lambda plain, refed, paper_plain, paper: {
            "fewer epochs": _epochs_to_baseline(refed) < _epochs_to_baseline(plain),
            "a lower error": refed.beats(plain),
            "a lower error in the paper's recipe": paper.beats(paper_plain),
        },
        "rmse",
        _pace,
    ),
    Finding(
        "ml-100k",
        "Tying roughly halves the parameters.",
        {"untied": _DEEP, "tied": _variant("tied")},
        lambda untied, tied: {"half": tied.parameters < 0.55 * untied.parameters},
        "rmse",
        lambda result: f"{result.parameters:,} parameters",
    ),
    Finding(
        "ml-1m",
        "On Netflix its RMSE is 0.9099 (0.9373 on three months), below both AutoRecs'.",
        {
            "deep": "deep-autoencoder-ml-1m",
            "U-AutoRec": "u-autorec-ml-1m",
            "I-AutoRec": "i-autorec-ml-1m",
        },
        lambda deep, by_user, by_item: {
            "U-AutoRec": deep.beats(by_user),
            "I-AutoRec": deep.beats(by_item),
        },
        "rmse",
        _baseline,
        caveat="Only the order can be tried.",
    ),
]
