"""The named benchmarks: their files, and their published splits and protocols."""

from collections.abc import Callable
from typing import NamedTuple

from seqrec_jax.config.settings import Settings
from seqrec_jax.data import benchmark_formats as formats
from seqrec_jax.data.benchmark_formats import Published
from seqrec_jax.data.catalogue import Catalogue
from seqrec_jax.data.download import Derived, Pinned, fetch
from seqrec_jax.errors import UsageError


class CatalogueFiles(NamedTuple):
    files: tuple[Pinned | Derived, ...]
    parse: Callable[..., Catalogue]


class Benchmark(NamedTuple):
    files: tuple[Pinned, ...]
    parse: Callable[..., Published]
    protocol: Settings
    catalogue: CatalogueFiles | None = None


def find_benchmark(name: str, *, rated: bool) -> Benchmark:
    if rated and name not in RATED:
        raise UsageError(
            f"The benchmark {name} has no ratings; use {' or '.join(RATED)}, or a "
            "next-item model."
        )
    return (RATED if rated else BENCHMARKS)[name]


def load_benchmark(name: str, *, rated: bool = False) -> Published:
    benchmark = find_benchmark(name, rated=rated)
    return benchmark.parse(*(fetch(name, file) for file in benchmark.files))


def load_benchmark_catalogue(name: str) -> Catalogue | None:
    listed = BENCHMARKS[name].catalogue
    return listed and listed.parse(*(fetch(name, file) for file in listed.files))


_HOST = "https://raw.githubusercontent.com"
_S3REC = (
    f"{_HOST}/RUCAIBox/CIKM2020-S3Rec/2a81540ae18615d88ef88227b0c066e5b74781e5/data"
)
_SASREC = f"{_HOST}/asash/ml1m-sas-mapping/56013fb1def17a503613b5b914c2809ed18f607c"
_GCE_GNN = (
    f"{_HOST}/CCIIPLab/GCE-GNN/212575302e42d64b8cf0b9ffe1b71b0db398d5be"
    "/datasets/diginetica"
)
_MIASREC = f"{_HOST}/jin530/MiaSRec/3e854f894fb58e6533f7a6016ec8e336e2f89ed3"
_SESSION_REC = (
    f"{_HOST}/rn5l/session-rec/5dcd583cbd8d44703a5248b9a308945f24b91390"
    "/data/rsc15/prepared"
)
_AUTOREC = f"{_HOST}/gtshs2/Autorec/bca30ff948b916a3748b3c10f11c00e2027df2ef/data/ml-1m"
_CM_HGNN = (
    f"{_HOST}/yangbo1973/CM-HGNN/90aae141b57c493201d83ae32f0ddd22fb51471a"
    "/datasets/diginetica"
)
_STAN = (
    f"{_HOST}/yingtaoluo/Spatial-Temporal-Attention-Network-for-POI-Recommendation"
    "/8b82f2840e7f435a25398e1d42a835fc4129a4e2/data"
)
_RDREC = f"{_HOST}/WangXFng/RDRec/4055c3028d3afbd57a0fffd54076825836b7cad7/data/beauty"
_DELIVERY_HERO = (
    f"{_HOST}/dh-r/LLM-Sequential-Recommendation"
    "/6464b39064f369b251580c63edbf635de0934101/beauty"
)
_ML_100K = (
    f"{_HOST}/ashwin2990/movie_recommendation/d5fd727420c18fc210eaaab0be203f50866efe9a"
    "/ml-100k"
)
_GLOCAL_K = (
    f"{_HOST}/usydnlp/Glocal_K/e559c3dba91ead0f5504fbcf9e993df6b49e6da7"
    "/data/MovieLens_100K"
)
_SVD = (
    f"{_HOST}/tarashnot/SVDApproximation/b53f26e5dabde556747fc26b3c964f8db3a49a7b/data"
)
_BEAUTY_TITLES = Derived(
    "item_titles.tsv",
    "263c3aa578806c6eada730935c385ccabf967a224c4322f9d0911ec23ff0bb0b",
    (
        Pinned(
            f"{_RDREC}/datamaps.json",
            "c3386147637538f6d97f7eafffeb4e7180daa0638875bc1d889bbee45ce241a8",
        ),
        Pinned(
            f"{_DELIVERY_HERO}/item_id_to_int.json",
            "3d1a1d362c7daeddf616057fae8fa24af9d70902fdaf4631852231a9953afa50",
        ),
        Pinned(
            f"{_DELIVERY_HERO}/products_lookup.csv",
            "65133eca0615999df67fc5b26a93a7da762e53e613a083fd6b9e37174896d128",
        ),
    ),
    formats.join_titles,
)

_HISTORIES: Settings = {"eval.exclude_seen": "true", "train.monitor": "ndcg@10"}
_SESSIONS: Settings = {"eval.exclude_seen": "false", "train.monitor": "mrr@20"}

BENCHMARKS = {
    "beauty": Benchmark(
        (
            Pinned(
                f"{_S3REC}/Beauty.txt",
                "226cce9c3105299ca0db9615d7d3fb32b3175e90da43100ae352599f0f0107b8",
            ),
        ),
        formats.user_lines,
        _HISTORIES,
        CatalogueFiles(
            (
                Pinned(
                    f"{_S3REC}/Beauty_item2attributes.json",
                    "129e40f67486f6877eff0f5318cfa8530ee8ac23d8b0d1de04e1bb7a2ba0b2d4",
                ),
                _BEAUTY_TITLES,
            ),
            formats.attributes_and_titles,
        ),
    ),
    "sports": Benchmark(
        (
            Pinned(
                f"{_S3REC}/Sports_and_Outdoors.txt",
                "2a095e0648872beb9982408958290f5d655db5be2911c3756b5446de9f0b8de2",
            ),
        ),
        formats.user_lines,
        _HISTORIES,
        CatalogueFiles(
            (
                Pinned(
                    f"{_S3REC}/Sports_and_Outdoors_item2attributes.json",
                    "7fb10733ac4f1811384a52144cdefa7fcc7536fa80a7232c5da9bd789155c34b",
                ),
            ),
            formats.attributes,
        ),
    ),
    "lastfm": Benchmark(
        (
            Pinned(
                f"{_S3REC}/LastFM.txt",
                "9ded486adb5b0fe9dc761950afa0a9a05e93ff018992e0c52bf11afec529f802",
            ),
        ),
        formats.user_lines,
        _HISTORIES,
        CatalogueFiles(
            (
                Pinned(
                    f"{_S3REC}/LastFM_item2attributes.json",
                    "a4ccd678dc9ff6d43fe5073f491db5c9b02eb98dfa4f8c0382913a784be217ef",
                ),
            ),
            formats.attributes,
        ),
    ),
    "ml-1m": Benchmark(
        (
            Pinned(
                f"{_SASREC}/ml-1m_sas.txt",
                "b725f3acb3986fe3130bffd1e77a74d182a1f51799567a236dbd60270f95b0a2",
            ),
        ),
        formats.pair_lines,
        _HISTORIES | {"model.max_length": 200},
        CatalogueFiles(
            (
                Pinned(
                    f"{_AUTOREC}/movies.dat",
                    "0140fc2356357c1a851d0f52e893a1e4d3696df632c4141cea8d5bc3d621f0b9",
                ),
                Pinned(
                    f"{_SASREC}/sas_to_original_items.txt",
                    "9ae42c23af0b0fe2f189b9d5acc6cf3936bffe1a9568390cf5d100c0c1b1fca1",
                ),
            ),
            formats.movies,
        ),
    ),
    "ml-100k": Benchmark(
        (
            Pinned(
                f"{_ML_100K}/u.data",
                "06416e597f82b7342361e41163890c81036900f418ad91315590814211dca490",
            ),
        ),
        formats.timed_lines,
        _HISTORIES | {"split.method": "leave-one-out"},
        CatalogueFiles(
            (
                Pinned(
                    f"{_ML_100K}/u.item",
                    "553841ebc7de3a0fd0d6b62a204ea30c1e651aacfb2814c7a6584ac52f2c5701",
                ),
            ),
            formats.flagged_movies,
        ),
    ),
    "diginetica": Benchmark(
        (
            Pinned(
                f"{_GCE_GNN}/all_train_seq.txt",
                "55694865221c682aaa9df6cd5a4ddccff5de902334df5605c5767ee464e11365",
            ),
            Pinned(
                f"{_GCE_GNN}/test.txt",
                "b2b81f9cb22feb2174feeb3e678b9de5e41ff1653bf23cdaf9046e5404f002ff",
            ),
        ),
        formats.diginetica,
        _SESSIONS,
        CatalogueFiles(
            (
                Pinned(
                    f"{_CM_HGNN}/category.txt",
                    "b070892cd70cbce3e1ca934d52f321bf841f955221cb0c77f6ceb78444db4e7c",
                ),
            ),
            formats.pickled_categories,
        ),
    ),
    "core-tmall": Benchmark(
        (
            Pinned(
                f"{_MIASREC}/tmall.zip",
                "b349277706c8c6b46755c97705ce9472026c8574505e220be2140af381c22119",
            ),
        ),
        formats.core_tmall,
        _SESSIONS | {"model.max_length": 50},
    ),
    "rsc15-100k": Benchmark(
        (
            Pinned(
                f"{_SESSION_REC}/yoochoose-clicks-100k_train_tr.txt",
                "fb4c6381c8e5bc4de51553cb1ed210fb4016c87d2425d58344cd6b19e81c133a",
            ),
            Pinned(
                f"{_SESSION_REC}/yoochoose-clicks-100k_train_valid.txt",
                "14fca72e690c19b0da391059b7cf2c1b611cddbd1248ce93578a039ddb26ea69",
            ),
            Pinned(
                f"{_SESSION_REC}/yoochoose-clicks-100k_test.txt",
                "380410c606403531019e1ec0b4d192ef90492d594b9b5a91633b860618dd7136",
            ),
        ),
        formats.rsc15,
        _SESSIONS,
    ),
    # It has no published split into sessions; this one follows HRNN's protocol.
    "foursquare-nyc": Benchmark(
        (
            Pinned(
                f"{_STAN}/NYC.npy",
                "9e28b974a52d233e201ff9e82e1c076818c90b1e8f25f4ef93daaf1d7e8ddf55",
            ),
        ),
        formats.check_ins,
        {
            "data.session_gap": "6h",
            "data.min_length": 2,
            "split.method": "last-session",
            "eval.exclude_seen": "false",
            "train.monitor": "recall@5",
        },
        CatalogueFiles(
            (
                Pinned(
                    f"{_STAN}/NYC_POI.npy",
                    "f709f4796ca117d0b96ad2d0201a9869920364e2c476c4362e746740ded08d95",
                ),
            ),
            formats.venues,
        ),
    ),
}

# What the rating models read under the same names.
RATED = {
    "ml-1m": Benchmark(
        (
            Pinned(
                f"{_SVD}/ratings.rda",
                "fce12e98b11718c93bc66769bee8abebb4fa8ded1af31a4b2e0de3e5e65910da",
            ),
        ),
        formats.r_ratings,
        {},
    ),
    "ml-100k": Benchmark(
        (
            Pinned(
                f"{_GLOCAL_K}/movielens_100k_u1.base",
                "ce253ec86c448b44fb3ba9a30d12dcfc2e9210cbde71efada3730c22e9ac212a",
            ),
            Pinned(
                f"{_GLOCAL_K}/movielens_100k_u1.test",
                "18c6014a4b2c7324f250a63f8904a7b16b2b19f911129e346141507b0cbac950",
            ),
        ),
        formats.rated_lines,
        {},
    ),
}
