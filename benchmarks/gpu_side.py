"""SASRec in plain, compiled PyTorch, for `gpu.py`. Runs beside PyTorch; prints JSON.

To be fair to it, batches are full and on the GPU before the clock starts, attention is
fused and needs no mask, and the table's gradient may be sparse.
"""

import json
import sys
import time

import torch
from torch import nn
from torch.nn import functional

WARM_UP_STEPS, TIMED_STEPS = 5, 100


class Block(nn.Module):
    def __init__(self, flags: dict) -> None:
        super().__init__()
        dim, inner = flags["model.dim"], flags["model.inner_dim"]
        self.heads, self.rate = flags["model.heads"], flags["model.attention_dropout"]
        self.qkv, self.out = nn.Linear(dim, 3 * dim), nn.Linear(dim, dim)
        self.feed = nn.Sequential(
            nn.Linear(dim, inner), nn.GELU("tanh"), nn.Linear(inner, dim)
        )
        self.first, self.second = nn.LayerNorm(dim), nn.LayerNorm(dim)
        self.drop = nn.Dropout(flags["model.dropout"])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        qkv = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(
            *qkv, dropout_p=self.rate, is_causal=True
        )
        x = self.first(x + self.drop(self.out(mixed.transpose(1, 2).flatten(2))))
        return self.second(x + self.drop(self.feed(x)))


class Loss(nn.Module):
    """The encoder and the softmax, from item vectors that are already looked up."""

    def __init__(self, flags: dict) -> None:
        super().__init__()
        dim = flags["model.dim"]
        self.positions = nn.Parameter(torch.zeros(flags["model.max_length"], dim))
        self.encoder = nn.Sequential(
            nn.LayerNorm(dim),
            nn.Dropout(flags["model.input_dropout"]),
            *(Block(flags) for _ in range(flags["model.layers"])),
        )

    @torch.autocast("cuda", torch.bfloat16)
    def forward(
        self,
        vectors: torch.Tensor,
        others: torch.Tensor,
        targets: torch.Tensor,
        negatives: torch.Tensor | None,
    ) -> torch.Tensor:
        queries = self.encoder(vectors[:, :-1] + self.positions).flatten(0, 1)
        scores = (queries @ others.T).float()
        if negatives is None:
            return functional.cross_entropy(scores, targets)
        scores = scores.masked_fill(targets[:, None] == negatives, -1e15)
        positives = (queries * vectors[:, 1:].flatten(0, 1)).sum(-1)
        return functional.softplus(scores.logsumexp(-1) - positives).mean()


def rate(flags: dict, items: int, sparse: bool) -> float:
    draws, length = flags.get("loss.negatives"), flags["model.max_length"]
    table = nn.Embedding(items, flags["model.dim"], sparse=sparse).cuda()
    nn.init.normal_(table.weight, std=0.02)
    loss = torch.compile(Loss(flags).cuda())
    optimizers = [
        torch.optim.Adam(loss.parameters(), fused=True),
        torch.optim.SparseAdam(table.parameters())
        if sparse
        else torch.optim.Adam(table.parameters(), fused=True),
    ]
    shape = WARM_UP_STEPS + TIMED_STEPS, flags["train.batch_size"], length + 1
    for step, rows in enumerate(torch.randint(items, shape, device="cuda")):
        if step == WARM_UP_STEPS:
            torch.cuda.synchronize()
            began = time.perf_counter()
        negatives = draws and torch.randint(items, (draws,), device="cuda")
        if draws:  # One lookup, and so one gradient for the table.
            both = table(torch.cat([rows.flatten(), negatives]))
            vectors, others = both[:-draws].unflatten(0, rows.shape), both[-draws:]
        else:
            vectors, others = table(rows), table.weight
        loss(vectors, others, rows[:, 1:].flatten(), negatives).backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    torch.cuda.synchronize()
    return TIMED_STEPS * shape[1] * length / (time.perf_counter() - began)


def main(items: str, options: str) -> None:
    flags = json.loads(options)
    kinds = {"dense": False} | ({"sparse": True} if "loss.negatives" in flags else {})
    rates = {name: rate(flags, int(items), sparse) for name, sparse in kinds.items()}
    print(json.dumps({"rates": rates, "versions": f"torch {torch.__version__}"}))


if __name__ == "__main__":
    main(*sys.argv[1:])
