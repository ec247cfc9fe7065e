"""A model as an ONNX graph, from raw values to the embedding."""

import copy
import json
import logging
import warnings
from pathlib import Path
from typing import Any

import torch

from manyview.core.errors import InputError, optional
from manyview.runs.model import Model

OPSET = 20
LARGEST_FILE = 2**31 - 2**20  # protobuf's limit
# In ONNX's own text form. The resize is antialiased, as Pillow's is.
FRONT = """front (float[] given) => (float[] fitted) {{
    axes = Constant<value_ints = [{first}, {second}]>()
    two = Constant<value_ints = [2]>()
    any = Constant<value_ints = [-1]>()
    channels = Constant<value_ints = [{channels}]>()
    size = Constant<value_ints = [{size}, {size}]>()
    shape = Constant<value_ints = [{shape}]>()
    sides = Shape<start = {first}, end = {after}>(given)
    side = ReduceMin(sides)
    spare = Sub(sides, side)
    start = Div(spare, two)
    end = Add(start, side)
    square = Slice(given, start, end, axes)
    floats = Cast<to = 1>(square)
    flat = Concat<axis = 0>(any, side, side, channels)
    stack = Reshape(floats, flat)
    planes = Transpose<perm = [0, 3, 1, 2]>(stack)
    leading = Shape<end = 2>(planes)
    sizes = Concat<axis = 0>(leading, size)
    resized = Resize<mode = "linear", antialias = 1, exclude_outside = 1>(planes, , , sizes)
    pixels = Transpose<perm = [0, 2, 3, 1]>(resized)
    whole = Reshape(pixels, shape)
    rounded = {rounding}(whole)
    fitted = Cast<to = {kind}>(rounded)
}}"""


def write_onnx(model: Model, path: Path) -> str:
    portable = model.views.portable([encoder.cpu() for encoder in copy.deepcopy(model.encoders)])
    onnx = optional("onnx", "onnx", "Exporting ONNX")
    optional("onnxscript", "onnx", "Exporting ONNX")
    batch = torch.export.Dim("samples")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                portable.module.eval(),
                (list(portable.examples.values()),),
                input_names=list(portable.examples),
                output_names=["embedding"],
                dynamic_shapes=([{0: batch}] * len(portable.examples),),
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"torch cannot put this encoder into ONNX: {str(error.__cause__ or error)[:300]}") from error
    assert program is not None
    graph = program.model_proto
    if portable.resizes:
        _accept_any_size(graph.graph, onnx)
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in portable.facts.items()})
    if graph.ByteSize() > LARGEST_FILE:
        raise InputError("The model is larger than the 2 GB that one ONNX file holds.")
    onnx.save(graph, path)
    return portable.usage


def _accept_any_size(graph: Any, onnx: Any) -> None:
    """Put a central crop and a resize before the input, whose last axes are height, width and channels."""
    given = graph.input[0]
    dimensions, kind = given.type.tensor_type.shape.dim, given.type.tensor_type.elem_type
    shape, first = [-1, *(dimension.dim_value for dimension in dimensions[1:])], len(dimensions) - 3
    front = onnx.parser.parse_graph(FRONT.format(
        first=first, second=first + 1, after=first + 2, size=shape[-2], channels=shape[-1], kind=kind,
        shape=", ".join(map(str, shape)), rounding="Identity" if kind == onnx.TensorProto.FLOAT else "Round",
    ))  # fmt: skip
    front = onnx.compose.add_prefix_graph(front, "front_")
    for nodes, old, new in ((graph.node, given.name, "front_fitted"), (front.node, "front_given", given.name)):
        for node in nodes:
            node.input[:] = [new if name == old else name for name in node.input]
    nodes = [*front.node, *map(copy.deepcopy, graph.node)]
    del graph.node[:]
    graph.node.extend(nodes)
    dimensions[-3].dim_param, dimensions[-2].dim_param = "height", "width"
