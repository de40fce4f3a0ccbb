"""Reads the benchmarks' files, as they are published: events, and item catalogues."""

import bz2
import csv
import functools
import io
import json
import pickle
import zipfile
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from seqrec_jax.data.catalogue import Catalogue, Column
from seqrec_jax.data.events import Events
from seqrec_jax.data.sequences import Sequences


class Published(NamedTuple):
    """A benchmark's events. Without a test set, they are split by leave-one-out."""

    train: Events
    validation: Events | None = None
    test: Events | None = None

    def whole(self) -> Events:
        return functools.reduce(Events.followed_by, filter(None, self))


def _events(lists: list[list[int]]) -> Events:
    sequences = Sequences.from_lists(lists)
    return Events.from_rows(sequences.owners(), sequences.items)


def user_lines(text: bytes) -> Published:
    """A line for each user: the id, then the items."""
    lines = Sequences.from_lists([list(map(int, x.split())) for x in text.splitlines()])
    users = np.repeat(lines.items[lines.offsets[:-1]], lines.lengths - 1)
    items = lines.items[lines.positions() > 0]
    return Published(Events.from_rows(users, items).as_users())


def pair_lines(text: bytes) -> Published:
    """A line for each event: the user and the item."""
    users, items = np.loadtxt(io.BytesIO(text), np.int32).T
    return Published(Events.from_rows(users, items).as_users())


def _fold(rows: Iterable[tuple[list[Any], Any]]) -> Events:
    """Whole sessions from (prefix, target) rows that list the longest prefix first."""
    sessions: list[list[int]] = []
    for prefix, target in reversed(list(rows)):
        if len(prefix) == 1:
            sessions.append([int(prefix[0])])
        sessions[-1].append(int(target))
    return _events(sessions[::-1])


class _PlainUnpickler(pickle.Unpickler):
    """Loads containers and numbers. It imports nothing, so it can run no code."""

    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(f"refusing to load {module}.{name}")


def diginetica(*pickles: bytes) -> Published:
    train, test = (_PlainUnpickler(io.BytesIO(each)).load() for each in pickles)
    return Published(_events(train), test=_fold(zip(*test, strict=True)))


def core_tmall(archive: bytes) -> Published:
    def part(name: str) -> Events:
        text = zipfile.ZipFile(io.BytesIO(archive)).read(f"tmall.{name}.inter")
        rows = (line.split(b"\t") for line in text.splitlines()[1:])
        return _fold((prefix.split(maxsplit=1), target) for _, prefix, target in rows)

    return Published(*map(part, ("train", "valid", "test")))


def rsc15(*texts: bytes) -> Published:
    def part(text: bytes) -> Events:
        sessions, items, times = np.loadtxt(io.BytesIO(text), skiprows=1).T
        return Events.from_rows(sessions.astype(int), items.astype(int), times)

    return Published(*map(part, texts))


def check_ins(array: bytes) -> Published:
    users, venues, minutes = np.load(io.BytesIO(array), allow_pickle=False).T
    events = Events.from_rows(users, venues, minutes, ticks_per_second=1 / 60)
    return Published(events.as_users())


def r_ratings(compressed: bytes) -> Published:
    """An R data frame of three big-endian integer columns: user, item and rating."""
    columns = bz2.decompress(compressed)[50:]
    rows = int.from_bytes(columns[4:8])  # Each column opens with its type and length.
    words = np.frombuffer(columns, ">i4", 3 * (rows + 2))
    users, items, ratings = words.reshape(3, -1)[:, 2:].astype(np.int32)
    return Published(Events.from_rows(users, items, ratings=ratings).as_users())


def timed_lines(text: bytes) -> Published:
    """A line for each event: the user, the item, a rating and the time."""
    users, items, _, times = np.loadtxt(io.BytesIO(text), np.int64).T
    return Published(Events.from_rows(users, items, times).as_users())


def rated_lines(*texts: bytes) -> Published:
    """Training and test files of such lines, read for their ratings."""

    def part(text: bytes) -> Events:
        users, items, ratings, _ = np.loadtxt(io.BytesIO(text), np.int64).T
        return Events.from_rows(users, items, ratings=ratings).as_users()

    return Published(part(texts[0]), test=part(texts[1]))


def _categories(by_item: dict[Any, Iterable[Any]]) -> Column:
    """Numbers that only name something; the prefix keeps them from being amounts."""
    return {str(item): [f"#{x}" for x in each] for item, each in by_item.items()}


def attributes(text: bytes) -> Catalogue:
    return Catalogue({"attributes": _categories(json.loads(text))})


def attributes_and_titles(text: bytes, titles: bytes) -> Catalogue:
    rows = (line.split("\t") for line in titles.decode().splitlines()[1:])
    by_item = {item: [title] for item, _, title in rows}
    return Catalogue(attributes(text).columns | {"title": by_item})


def join_titles(id_maps: bytes, product_numbers: bytes, products: bytes) -> bytes:
    """Beauty's titles: from an item's id to its ASIN, product number and name."""
    numbers = json.loads(product_numbers)
    names = {
        int(row["global_product_id"]): " ".join(row["name"].split())
        for row in csv.DictReader(io.StringIO(products.decode()))
    }
    rows = (
        f"{item}\t{asin}\t{names[numbers[asin]]}\n"
        for item, asin in json.loads(id_maps)["id2item"].items()
    )
    return "".join(["item_id\tasin\ttitle\n", *rows]).encode()


def movies(listing: bytes, original_ids: bytes) -> Catalogue:
    rows = (line.split("::") for line in listing.decode("latin-1").strip().split("\n"))
    listed = {movie: (title, genres) for movie, title, genres in rows}
    pairs = map(str.split, original_ids.decode().splitlines())
    own = {item: listed[movie] for item, movie in pairs}
    return Catalogue(
        {
            "title": {item: [title] for item, (title, _) in own.items()},
            "genres": {item: [genres] for item, (_, genres) in own.items()},
        }
    )


def flagged_movies(listing: bytes) -> Catalogue:
    """A line for each movie: its id, its title, three more fields and genre flags."""
    rows = [line.split("|") for line in listing.decode("latin-1").strip().split("\n")]
    genres = {row[0]: np.flatnonzero(list(map(int, row[5:]))) for row in rows}
    titles = {row[0]: [row[1]] for row in rows}
    return Catalogue({"title": titles, "genres": _categories(dict(genres))})


def pickled_categories(pickled: bytes) -> Catalogue:
    by_item = _PlainUnpickler(io.BytesIO(pickled)).load()
    return Catalogue({"category": _categories({k: [v] for k, v in by_item.items()})})


def venues(array: bytes) -> Catalogue:
    rows = np.load(io.BytesIO(array), allow_pickle=False).tolist()
    return Catalogue(
        {
            name: {str(int(row[0])): [str(row[at])] for row in rows}
            for at, name in enumerate(("latitude", "longitude"), 1)
        }
    )
