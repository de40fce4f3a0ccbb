"""What one training step costs, read from its program without running it."""

import dataclasses
import math
import re
from typing import Any

from jax.extend.core import jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr

from seqrec_jax.config import settings
from seqrec_jax.config.schema import MeshConfig
from seqrec_jax.losses.scores import REPEATED
from seqrec_jax.parallel.mesh import make_mesh
from seqrec_jax.training.feed import call_of
from seqrec_jax.training.objective import Epoch
from seqrec_jax.training.stages import Stage
from seqrec_jax.training.stepper import trace_steps

_COLLECTIVE = re.compile(
    r"= (.*?) (?:all-reduce|all-gather|all-to-all|reduce-scatter|collective-permute)"
    r"(?:-done)?\("
)
_ARRAY = re.compile(r"(?:pred|[a-z]+(\d+))\[([\d,]*)\]")
_CALLED = re.compile(r"(?:body|calls|to_apply|_computations?)=(\{.*?\}|%[\w.-]+)")


def step_flops(stage: Stage, epoch: Epoch) -> float:
    """Of the dense matrix products on one device, each counted once.

    A loop without a fixed length counts once, so BERT4Rec's loss is counted too low.
    """
    # In float32 no product is hidden in a fused kernel.
    config = settings.replace(stage.objective.config, {"train.precision": "float32"})
    one = make_mesh(MeshConfig(data=1), local=True)
    objective = dataclasses.replace(stage.objective, config=config, mesh=one)
    call = call_of(epoch, 0, objective)
    whole = trace_steps(objective, stage.constants, call, stage.cycle[0]).jaxpr.jaxpr
    return _flops(dce_jaxpr(whole, [True] * len(whole.outvars))[0])


def _flops(jaxpr: Any) -> float:
    total = 0.0
    for step in jaxpr.eqns:
        is_new = REPEATED not in str(step.source_info.name_stack).split("/")
        if step.primitive.name == "dot_general" and is_new:
            (summed, _), _ = step.params["dimension_numbers"]
            terms = math.prod(step.invars[0].aval.shape[axis] for axis in summed)
            total += 2 * terms * step.outvars[0].aval.size
        inner = sum(map(_flops, jaxprs_in_params(step.params)))
        total += inner * (step.params["length"] if step.primitive.name == "scan" else 1)
    return total


def exchanged_bytes(compiled: Any) -> int:
    """The size of all that one device's collective operations return in a step."""
    bodies = dict(
        re.findall(
            r"^(ENTRY|%[\w.-]+) .*?\{\n(.*?)^\}", compiled.as_text(), re.M | re.S
        )
    )

    def of_line(line: str) -> int:
        if "replica_groups={{0}," in line:  # Along an axis of one device.
            return 0
        if found := _COLLECTIVE.search(line):
            return sum(
                math.prod(map(int, re.findall(r"\d+", shape))) * int(bits or 8) // 8
                for bits, shape in _ARRAY.findall(found[1])
            )
        turns = re.search(r'known_trip_count":\{"n":"(\d+)', line)
        called = re.findall(r"%[\w.-]+", " ".join(_CALLED.findall(line)))
        return int(turns[1] if turns else 1) * sum(map(of_body, called))

    def of_body(name: str) -> int:
        return sum(map(of_line, bodies[name].splitlines()))

    return of_body("ENTRY")
