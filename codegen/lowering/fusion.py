"""Joins runs of layers into single stages, which give the same bits in less time and RAM."""

from collections import Counter
from collections.abc import Collection

from crankwise.codegen.ir.graph import Graph
from crankwise.codegen.stages import Stage
from crankwise.codegen.stages.fused import DenseLayers, SlidingLayers


def fused_stages(graph: Graph, results: Collection[str]) -> tuple[Stage, ...]:
    """The graph's stages. A fused one has the name of its last part, and `results` stay visible."""
    uses = Counter(name for stage in graph.stages for name in stage.inputs)
    uses.update(results)
    only_reader = {
        stage.inputs[0]: stage
        for stage in graph.stages
        if len(stage.inputs) == 1 and uses[stage.inputs[0]] == 1
    }

    stages: list[Stage] = []
    absorbed: set[str] = set()
    for stage in graph.stages:
        if stage.name in absorbed:
            continue
        run = [stage]
        while len(stage.inputs) == 1 and run[-1].name in only_reader:
            run.append(only_reader[run[-1].name])
        sources = [graph.bounds(part.inputs[0]) for part in run]

        for kind in (SlidingLayers, DenseLayers):
            parts = run[: kind.can_fuse(run, sources)]
            if len(parts) > 1:
                stages.append(kind(name=parts[-1].name, inputs=stage.inputs, parts=tuple(parts)))
                absorbed.update(part.name for part in parts)
                break
        else:
            stages.append(stage)
    return tuple(stages)
