"""Runs each notebook in a real kernel, with smaller `parameters`."""

import runpy
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

COLAB = Path(__file__).parents[1] / "colab"
SMALL = {"model.dim": 16, "model.layers": 1, "train.epochs": 1}
PLAN = {"studies": ["table"], "devices": [1, 2], "catalogues": [500], "seconds": 0.01}
# Each one's parameters, and what it must then show.
NOTEBOOKS = {
    "quick_start": (
        {"SETTINGS": SMALL | {"model": "sasrec"}},
        ["<td>ndcg@10</td>", "<th>item_id</th>", "Coverage and popularity bias"],
    ),
    "paper_table": (
        {"MODELS": ["pop", "sasrec"], "SEEDS": 2, "SETTINGS": SMALL},
        ["99 uniform negatives", "0.2755", "\\toprule"],
    ),
    "own_model": (
        {"SEEDS": 2, "SETTINGS": SMALL},
        ["<td>mine, with a margin</td>", "sees other sequences", "Recommendation("],
    ),
    "scaling": (
        {"MODEL": "core-ave", "PLAN": PLAN | {"model.dim": 8, "peak_tflops": 1}},
        ["<td>1x2</td>", "Simulated devices", "<Figure"],
    ),
}


def tagged(notebook, tag):
    (cell,) = (x for x in notebook.cells if tag in x.metadata.get("tags", ()))
    return cell


@pytest.mark.parametrize("path", sorted(COLAB.glob("*.ipynb")), ids=lambda x: x.stem)
def test_it_runs(path, log, tmp_path):
    notebook, (values, wanted) = nbformat.read(path, 4), NOTEBOOKS[path.stem]
    for name, value in (values | dict.fromkeys(("FILE", "DATA"), str(log))).items():
        tagged(notebook, "parameters").source += f"\n{name} = {value!r}"
    # Over local sockets, so that it opens no port.
    client = NotebookClient(notebook, resources={"metadata": {"path": tmp_path}})
    client.km = client.create_kernel_manager()
    client.km.transport, client.km.ip = "ipc", str(tmp_path / "k")
    client.execute(cleanup_kc=True)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = "".join(x.get("text") or "".join(x.data.values()) for x in outputs)
    assert [text for text in wanted if text not in shown] == []


def test_an_encoder_takes_thirty_lines():
    notebook = nbformat.read(COLAB / "own_model.ipynb", 4)
    assert len(tagged(notebook, "encoder").source.splitlines()) <= 30


def test_installing_upgrades_the_plugin_and_notices_old_modules():
    install = runpy.run_path(str(COLAB / "install.py"))
    colab = {"jax": "0.7.2", "jax-cuda12-plugin": "0.7.2", "numpy": "2.0.2"}
    own = f"{COLAB.resolve().parent}[experiments]"
    assert install["requirements"](colab) == [own, "jax[cuda12]"]
    before = {"numpy": "2.0.2", "pytest": "9", "never-imported": "1"}
    after = {"numpy": "2.6.0", "pytest": "9", "never-imported": "2"}
    assert install["replaced_while_loaded"](before, after) == ["numpy"]
