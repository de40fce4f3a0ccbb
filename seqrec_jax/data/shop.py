"""`shop`: a synthetic store, so that every model can be tried with no download.

Each user likes two categories and one brand. A click repeats an earlier one of its
session, follows one of the last item's companions, or goes to a popular item of the
session's category. Ratings follow an item's quality and the user's taste.
"""

import random

import numpy as np

Table = dict[str, np.ndarray]

_CATEGORIES = (
    *("audio", "bike", "book", "camera", "coffee", "garden", "kitchen", "lamp"),
    *("phone", "shoe", "tent", "toy"),
)
_BRANDS = ("Alder", "Birch", "Cedar", "Elm", "Fir")
_PER_CATEGORY = 50
_USERS = 2500
_SESSIONS = 10_000
_OPENING = 1_700_000_000
_REPEAT, _COMPANION = 0.1, 0.55


def _item_id(item: int) -> str:
    category, number = divmod(item, _PER_CATEGORY)
    return f"{_CATEGORIES[category]}-{number + 1}"


def shop() -> tuple[Table, Table]:
    """The event log and the item catalogue, as columns. They never change."""
    # Python keeps the numbers from `random()` the same in every version.
    draw = random.Random(0).random

    def pick(size: int, skew: float = 1.0) -> int:
        return int(size * draw() ** skew)

    def pick_in(category: int, skew: float = 1.0) -> int:
        return category * _PER_CATEGORY + pick(_PER_CATEGORY, skew)

    items = range(len(_CATEGORIES) * _PER_CATEGORY)
    brands = [pick(len(_BRANDS)) for _ in items]
    quality = [2 + 2 * draw() for _ in items]
    companions = [[pick_in(i // _PER_CATEGORY) for _ in range(3)] for i in items]
    tastes = [
        (pick(len(_CATEGORIES)), pick(len(_CATEGORIES)), pick(len(_BRANDS)))
        for _ in range(_USERS)
    ]

    events = []
    for session in range(_SESSIONS):
        user, time = pick(_USERS, 1.5), _OPENING + 600 * session
        *liked, brand = tastes[user]
        category = liked[pick(2)] if draw() < 0.85 else pick(len(_CATEGORIES))
        clicks: list[int] = []
        while len(clicks) < 2 or (draw() < 0.78 and len(clicks) < 40):
            move = draw() if clicks else 1.0
            if move < _REPEAT:
                item = clicks[pick(len(clicks))]
            elif move < _REPEAT + _COMPANION:
                item = companions[clicks[-1]][pick(3, 2)]
            else:
                first, second = pick_in(category, 2), pick_in(category, 2)
                item = second if brands[second] == brand else first
            clicks.append(item)
            time += 5 + pick(120)
            stars = quality[item] + (brands[item] == brand) + draw() - 0.5
            events.append(
                (f"u{user}", f"s{session}", _item_id(item), time, min(round(stars), 5))
            )

    catalogue = []
    for item in items:
        kind, maker = _CATEGORIES[item // _PER_CATEGORY], _BRANDS[brands[item]]
        price = round(quality[item] * (5 + 20 * draw()), 2)
        title = f"{maker} {kind}, model {item % _PER_CATEGORY + 1}"
        catalogue.append((_item_id(item), kind, maker, price, title))
    return (
        _columns(("user_id", "session_id", "item_id", "timestamp", "rating"), events),
        _columns(("item_id", "category", "brand", "price", "title"), catalogue),
    )


def _columns(names: tuple[str, ...], rows: list) -> Table:
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
