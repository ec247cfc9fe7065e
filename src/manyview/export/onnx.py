"""A model as an ONNX graph, from raw values to the embedding."""

import copy
import json
import logging
import re
from pathlib import Path
from typing import Any

import torch

from manyview.core.errors import InputError, optional
from manyview.core.threads import ignoring
from manyview.data import kind_named
from manyview.runs.model import Model

OPSET = 20
LARGEST_FILE = 2**31 - 2**20  # protobuf's limit


def write_onnx(model: Model, path: Path) -> str:
    portable = kind_named(model.recipe.kind).portable(
        model.readout, [encoder.cpu() for encoder in copy.deepcopy(model.encoders)]
    )
    onnx = optional("onnx", "onnx", "Exporting ONNX")
    optional("onnxscript", "onnx", "Exporting ONNX")
    axes = {0: torch.export.Dim("samples")}
    if portable.resizes:
        height = next(iter(portable.examples.values())).ndim - 3
        axes |= {height: torch.export.Dim("height"), height + 1: torch.export.Dim("width")}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with ignoring(), torch.no_grad():
            program = torch.onnx.export(
                portable.module.eval(),
                (list(portable.examples.values()),),
                dynamic_shapes=([axes] * len(portable.examples),),
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"torch cannot put this encoder into ONNX: {str(error.__cause__ or error)[:300]}") from error
    assert program is not None
    inputs, output = _name_values(program.model, list(portable.examples))
    graph = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    facts = {**portable.facts, "inputs": inputs}
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in facts.items()})
    if graph.ByteSize() > LARGEST_FILE:
        raise InputError("The model is larger than the 2 GB that one ONNX file holds.")
    onnx.save(graph, path)
    renamed = "".join(f" The view {view!a} is the input {name!r}." for view, name in inputs.items() if name != view)
    return f"{portable.usage}{renamed} The output is `{output}`."


def _name_values(model: Any, views: list[str]) -> tuple[dict[str, str], str]:
    """Name each input for its view, and the output. Returns the inputs' names by view, and the output's name.

    A graph has one namespace, so whatever else has a view's name gives way. A name is UTF-8 text, and is not empty.
    """
    from onnx_ir.passes.common import NameFixPass

    def unused(name: str) -> str:
        return unused(name + "_") if name in views or name in inputs.values() else name

    inputs: dict[str, str] = {}
    for view, value in zip(views, model.graph.inputs, strict=True):
        name = re.sub(r"[\x00\ud800-\udfff]", "_", view) or "view"
        value.name = inputs[view] = name if name == view else unused(name)
    model.graph.outputs[0].name = output = unused("embedding")
    NameFixPass()(model)  # which keeps the names of inputs and outputs
    return inputs, output
