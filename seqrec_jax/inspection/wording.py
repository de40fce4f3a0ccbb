"""The report of `seqrec inspect`, as text. Ids are quoted, so that they stay text."""

from typing import Any

Lines = list[tuple[str, str]]  # Each with its label.


def _sizes(sizes: dict[str, Any]) -> str:
    return ", ".join(f"{sizes[x]:,} {x}" for x in ("sequences", "items", "events"))


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name!r} {count:,}" for name, count in counts.items())


def reading_lines(report: dict[str, Any]) -> Lines:
    lengths, popular, split = (report[x] for x in ("lengths", "popularity", "split"))
    lines = []
    for read in report["read"]:
        lines.append(("read", f"{read['source']}: {read['summary']}"))
        lines += [("dropped", each["summary"]) for each in read["skipped"]]
        if read["event_types"]:
            lines.append(("types", _counts(read["event_types"])))
    lines.append(("size", _sizes(report)))
    if report["kept"]["events"] < report["events"]:
        lines.append(("filtered to", _sizes(report["kept"])))
    if span := report["time_span"]:
        lines.append(("time span", f"{span[0]} to {span[1]}"))
    lines += [
        (
            "lengths",
            f"median {lengths['median']:,}, mean {lengths['mean']:,.1f}, 95% up to "
            f"{lengths['percentile_95']:,}, longest {lengths['longest']:,}; "
            f"{lengths['single_events']:,} of one event",
        ),
        (
            "popularity",
            f"the top 1% of items have {popular['events_of_top_percent']:.1%} of the "
            f"events, and {popular['items_seen_once']:,} have just one; "
            + _counts(popular["top_items"]),
        ),
        (
            "split",
            f"{split['method']}: {split['train']:,} training targets, "
            f"{split['validation']:,} validation and {split['test']:,} test queries",
        ),
    ]
    return lines


def bias_lines(report: dict[str, Any]) -> Lines:
    found = report["biases"]
    order, unseen = found["order"], found["test_targets_unseen_in_training"]
    verdict = {True: "matters", False: "hardly matters", None: "too few events to tell"}
    lines = {
        "repeats": f"{found['repeats']:.1%} of the targets; "
        f"{found['immediate_repeats']:.1%} are the item just before",
        "robots": f"{found['robot_like_sequences']:,} sequences, with "
        f"{found['robot_like_events']:.1%} of the events",
        "new items": f"{unseen:.1%} of the test targets",
        "order": f"{verdict[order['matters']]}: an item's commonest followers hit "
        f"{order['hits_in_order']:.1%} of the time, and {order['hits_shuffled']:.1%} "
        "once sequences are shuffled",
    }
    if found["tied_times"] is not None:
        lines["tied times"] = f"{found['tied_times']:.1%} of the targets"
        lines["duplicates"] = f"{found['duplicates']:,} events"
    return [*lines.items(), *(("warning", x) for x in report["warnings"])]
