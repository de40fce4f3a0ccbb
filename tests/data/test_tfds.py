import json
import socket
import struct
import sys

import numpy as np
import pytest
import tensorflow_datasets as tfds

from seqrec_jax.config.schema import DataConfig
from seqrec_jax.data import tfds_builder
from seqrec_jax.data.benchmark_formats import Published, user_lines
from seqrec_jax.data.sources import read_source
from seqrec_jax.errors import UsageError


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("network"))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: pytest.fail("network"))


def prepare(builder):
    config = tfds.download.DownloadConfig(try_download_gcs=False)
    builder.download_and_prepare(download_config=config)
    return builder


class Clicks(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {"user_id": np.str_, "movie_id": np.int64, "timestamp": np.int64}
        return tfds.core.DatasetInfo(
            builder=self, features=tfds.features.FeaturesDict(features)
        )

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        for n in range(20):
            yield n, {"user_id": "é", "movie_id": 2**53 + n, "timestamp": n}


def as_tfrecord(builder):
    """TFDS writes its usual format only with TensorFlow."""
    records = builder.as_data_source(
        "train", deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES
    )
    framed = b"".join(struct.pack("<QI", len(x), 0) + x + bytes(4) for x in records)
    (builder.data_path / "clicks-train.tfrecord-00000-of-00001").write_bytes(framed)
    info = builder.data_path / "dataset_info.json"
    info.write_text(info.read_text().replace("array_record", "tfrecord"))


@pytest.mark.parametrize("change", [id, as_tfrecord])
def test_shuffled_events_are_put_in_time_order(change, tmp_path):
    change(prepare(Clicks(data_dir=tmp_path, file_format="array_record")))
    events = read_source(DataConfig("tfds:clicks")).train
    assert events.sequence_ids == ["é"]
    assert events.item_ids == [str(2**53 + n) for n in range(20)]
    assert "tensorflow" not in sys.modules
    with pytest.raises(UsageError, match="shuffled and has no times"):
        read_source(DataConfig("tfds:clicks", time_column="none"))


def test_events_written_in_any_order_need_times(tmp_path):
    builder = prepare(Clicks(data_dir=tmp_path, file_format="array_record"))
    info, untimed = builder.data_path / "dataset_info.json", {"time_column": "none"}
    unshuffled = json.loads(info.read_text()) | {"disableShuffling": True}
    info.write_text(json.dumps(unshuffled))
    assert len(read_source(DataConfig("tfds:clicks", **untimed)).train.item_ids) == 20
    info.write_text(json.dumps(unshuffled | {"nondeterministicOrder": True}))
    with pytest.raises(UsageError, match="have no order"):
        read_source(DataConfig("tfds:clicks", **untimed))


@pytest.mark.parametrize("share", [0, 0.5, 0.99])
def test_a_cut_off_file_never_passes_for_fewer_events(share, tmp_path):
    as_tfrecord(prepare(Clicks(data_dir=tmp_path, file_format="array_record")))
    (path,) = tmp_path.rglob("*.tfrecord-*")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(UsageError, match="cut short"):
        read_source(DataConfig("tfds:clicks"))


def test_a_benchmark_comes_back_with_its_splits(monkeypatch, cli, tmp_path):
    lines = b"1 5 6 7\n2 7 5\n3 6\n", b"9 6 7\n"
    train, test = (user_lines(each).train for each in lines)
    published = Published(train, test=test)
    monkeypatch.setattr(tfds_builder, "load_benchmark", lambda name: published)
    prepare(tfds_builder.Seqrec(config="diginetica", data_dir=tmp_path))
    read = read_source(DataConfig("tfds:seqrec/diginetica"))
    assert read.validation is None
    assert read.train.fingerprint() == train.fingerprint()
    assert read.test.fingerprint() == test.fingerprint()
    assert cli("train", "--data=tfds:seqrec/diginetica", "--model=pop")[0] == 0


@pytest.mark.parametrize("name", ["movielens/100k-ratings", "no such/thing", "", "a:b"])
def test_a_data_set_that_is_not_prepared_is_refused(name):
    with pytest.raises(UsageError, match="no prepared data set"):
        read_source(DataConfig(f"tfds:{name}"))
