"""A plain PyTorch autoencoder, for `epochs.py`. Runs beside PyTorch; prints JSON.

To be fair to it, the whole matrix is dense in memory before the clock starts.
"""

import itertools
import json
import sys
import time

import numpy as np
import torch
from torch import nn

EPOCHS = 4


def network(columns: int, flags: dict) -> nn.Module:
    dim, layers = flags["model.dim"], flags.get("model.layers", 1)
    sizes = [columns, *[dim] * (layers - 1), flags.get("model.code_dim", dim)]
    deep = flags["model"] == "deep-autoencoder"

    def stack(sizes: list[int]) -> list[nn.Module]:
        pairs = itertools.pairwise(sizes)
        activation = nn.SELU if deep else nn.Sigmoid
        return [part for pair in pairs for part in (nn.Linear(*pair), activation())]

    decoder = stack(sizes[::-1])[: None if deep else -1]
    return nn.Sequential(*stack(sizes), nn.Dropout(flags["model.dropout"]), *decoder)


def main(ratings: str, options: str) -> None:
    flags = json.loads(options)
    users, items, values = np.loadtxt(ratings, np.int64, skiprows=1).T
    rows, columns = (np.unique(x, return_inverse=True)[1] for x in (users, items))
    if flags["model"] == "i-autorec":
        rows, columns = columns, rows
    matrix = torch.zeros(rows.max() + 1, columns.max() + 1)
    matrix[rows, columns] = torch.tensor(values, dtype=torch.float32)
    model = network(matrix.shape[1], flags)
    optimizer = torch.optim.Adam(
        model.parameters(),
        flags["train.learning_rate"],
        weight_decay=flags["train.l2"] / len(values),
    )
    seconds = []
    for _ in range(EPOCHS):
        began = time.perf_counter()
        for chosen in torch.randperm(len(matrix)).split(flags["train.batch_size"]):
            batch = matrix[chosen]
            rated = batch > 0
            outputs = model(nn.functional.dropout(batch, flags["model.input_dropout"]))
            loss = ((outputs - batch) * rated).square().sum() / rated.sum()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        seconds.append(time.perf_counter() - began)
    versions = f"torch {torch.__version__}"
    print(json.dumps({"seconds": np.mean(seconds[1:]), "versions": versions}))


if __name__ == "__main__":
    main(*sys.argv[1:])
