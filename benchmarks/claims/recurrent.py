"""Hidasi et al. (2016, 2018), Quadrana et al. and Serrà and Karatzoglou (2017)."""

from claims.results import Finding, Result


def _on_new(result: Result) -> str:
    return f"new targets {result.metrics['test_new'][result.metric]:.4f}"


def _mrr(result: Result) -> str:
    return f"MRR@20 {result.by('mrr@20').score:.4f}; {_on_new(result)}"


def _speed(result: Result) -> str:
    return f"{result.speed:,.0f} targets/s"


def _size(result: Result) -> str:
    return f"{result.parameters:,} parameters, {result.table_share:.1%} in tables"


def _beats_by_15_percent(gru: Result, knn: Result) -> bool:
    return all(gru.by(x).gain_over(knn.by(x)) >= 0.15 for x in ("recall@20", "mrr@20"))


_ONE_HOT = "findings/gru4rec-rsc15-100k-one-hot"
_KNN = "findings/item-knn-rsc15-100k"
_IDS = "findings/gru4rec-beauty"
_PARALLEL = "parallel-rnn-beauty"


def _of_original(variant: str) -> str:
    return f"findings/gru4rec-rsc15-100k-{variant}"


FINDINGS = [
    Finding(
        "rsc15-100k",
        "GRU4Rec beats item-kNN by 15 to 30% in Recall@20 and MRR@20.",
        {
            "item-kNN": _KNN,
            "original": "gru4rec-rsc15-100k-original",
            "tuned": "gru4rec-rsc15-100k-tuned",
            "item-kNN on Diginetica": "findings/item-knn-diginetica",
            "our defaults there": "gru4rec-diginetica",
        },
        lambda knn, original, tuned, other_knn, ours: {
            "the original set-up": _beats_by_15_percent(original, knn),
            "the tuned one": _beats_by_15_percent(tuned, knn),
            "our defaults": _beats_by_15_percent(ours, other_knn),
        },
        beside=_mrr,
    ),
    Finding(
        "rsc15-100k",
        "A GRU trained on sliding-window fragments loses to item-kNN; "
        "session-parallel batches help greatly.",
        {
            "fragments": "gru4rec-rsc15-100k-naive",
            "session-parallel": _ONE_HOT,
            "item-kNN": _KNN,
        },
        lambda naive, parallel, knn: {
            "fragments losing to item-kNN": knn.beats(naive),
            "the gain from batching": parallel.beats(naive),
        },
        beside=_on_new,
    ),
    Finding(
        "rsc15-100k",
        "A plain RNN is worse than a GRU; an LSTM is similar but slower.",
        {"GRU": _ONE_HOT, "RNN": _of_original("rnn"), "LSTM": _of_original("lstm")},
        lambda gru, rnn, lstm: {
            "the RNN being worse": gru.beats(rnn),
            "the LSTM being similar": lstm.ties(gru),
            "the LSTM being slower": lstm.speed < gru.speed,
        },
        beside=_speed,
    ),
    Finding(
        "rsc15-100k",
        "One layer is enough, and an embedding or a feed-forward layer hurts.",
        {
            "one layer": _ONE_HOT,
            "two": _of_original("two-layers"),
            "embedding": _of_original("embedding"),
            "feed-forward": _of_original("feed-forward"),
        },
        lambda one, two, embedding, dense: {
            "one layer being enough": not two.beats(one),
            "an embedding hurting": one.beats(embedding),
            "a feed-forward layer hurting": one.beats(dense),
        },
    ),
    Finding(
        "rsc15-100k",
        "With in-batch negatives, TOP1 edges BPR, and cross-entropy is unstable.",
        {
            "TOP1": _ONE_HOT,
            "BPR": _of_original("bpr"),
            "cross-entropy": _of_original("cross-entropy"),
        },
        lambda top1, bpr, softmax: {
            "TOP1's edge": top1.beats(bpr),
            "cross-entropy collapsing": softmax.gain_over(top1) < -0.5,
        },
    ),
    Finding(
        "beauty",
        "In-batch negatives neglect the long tail; about 2,000 more help. (That they "
        "cost a GPU little is not tested.)",
        {"768 in-batch": f"{_IDS}-in-batch", "128 and 2,048 drawn": _IDS},
        lambda few, many: {"more negatives helping": many.beats(few)},
        beside=_speed,
    ),
    Finding(
        "beauty",
        "With many negatives, the gradients of BPR and TOP1 vanish; the max losses do "
        "better.",
        {
            "BPR": f"{_IDS}-bpr",
            "BPR-max": _IDS,
            "TOP1": f"{_IDS}-top1",
            "TOP1-max": f"{_IDS}-top1-max",
        },
        lambda bpr, bpr_max, top1, top1_max: {
            "BPR-max": bpr_max.beats(bpr),
            "TOP1-max": top1_max.beats(top1),
        },
    ),
    Finding(
        "beauty",
        "A model that reads only features is less accurate.",
        {
            "ids": f"{_IDS}-separate",
            "features": f"findings/{_PARALLEL}-features-only",
        },
        lambda ids, features: {"features alone being worse": ids.beats(features)},
    ),
    Finding(
        "beauty",
        "Concatenating features to ids does no better than ids, which dominate.",
        {"ids": f"{_IDS}-separate", "both": f"findings/{_PARALLEL}-concatenated"},
        lambda ids, both: {"concatenation adding nothing": both.ties(ids)},
    ),
    Finding(
        "beauty",
        "A parallel RNN gains about 10% with thumbnails, and slightly with text. "
        "(Beauty has titles and attributes; thumbnails are not tested.)",
        {
            "ids": f"{_IDS}-separate",
            "parallel": f"findings/{_PARALLEL}-separate",
            "ids, constrained": _IDS,
            "parallel, constrained": _PARALLEL,
        },
        lambda ids, parallel, tied_ids, tied_parallel: {
            "features as inputs alone": parallel.beats(ids),
            "constrained embeddings": tied_parallel.beats(tied_ids),
        },
    ),
    Finding(
        "beauty",
        "Residual training is best; alternating and interleaving also help.",
        {
            "simultaneous": f"findings/{_PARALLEL}-simultaneous",
            "residual": f"findings/{_PARALLEL}-residual",
            "alternating": _PARALLEL,
            "interleaved": f"findings/{_PARALLEL}-interleaved",
        },
        lambda plain, residual, alternating, interleaved: {
            "residual training": residual.beats(plain)
            and residual.score >= max(alternating.score, interleaved.score),
            "alternating": alternating.beats(plain),
            "interleaving": interleaved.beats(plain),
        },
    ),
    Finding(
        "foursquare-nyc",
        "HRNN clearly beats a model of single sessions; joining a user's sessions end "
        "to end helps little.",
        {
            "sessions": "findings/gru4rec-foursquare-nyc",
            "joined": "gru4rec-foursquare-nyc-joined",
            "HRNN-Init": "hrnn-init-foursquare-nyc",
            "HRNN-All": "hrnn-all-foursquare-nyc",
        },
        lambda apart, joined, init, everywhere: {
            "HRNN's gain": init.beats(apart) or everywhere.beats(apart),
            "joining helping little": not joined.beats(apart),
        },
        "recall@5",
    ),
    Finding(
        "foursquare-nyc",
        "Whether HRNN-Init or HRNN-All wins depends on the domain.",
        {
            "Init": "hrnn-init-foursquare-nyc",
            "All": "hrnn-all-foursquare-nyc",
            "Init on the synthetic shop": "findings/hrnn-init-shop",
            "All there": "findings/hrnn-all-shop",
        },
        lambda init, everywhere, other_init, other_all: {
            "each winning somewhere": (
                init.beats(everywhere) and other_all.beats(other_init)
            )
            or (everywhere.beats(init) and other_init.beats(other_all))
        },
        "recall@5",
    ),
    Finding(
        "diginetica",
        "Item tables hold up to 99.9% of the parameters; Bloom embeddings of a fifth "
        "the size cost little accuracy.",
        {
            "full": "gru4rec-diginetica",
            "random codes": "findings/gru4rec-diginetica-bloom-random",
            "co-occurrence codes": "gru4rec-diginetica-bloom",
        },
        lambda full, random, steered: {
            "tables holding over 95%": full.table_share > 0.95,
            "random codes keeping 90%": random.gain_over(full) >= -0.1,
            "co-occurrence codes keeping 90%": steered.gain_over(full) >= -0.1,
        },
        beside=_size,
    ),
]
