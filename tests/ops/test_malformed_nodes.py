"""ONNX's cases with wrong attributes, shapes, types and indices: an error or a result, no crash.

Run as a program, this tries a range of seeds, which is worth doing under AddressSanitizer.
"""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.backend.test
import smalti
from onnx import AttributeProto, helper, numpy_helper

NODES = Path(onnx.backend.test.__file__).parent / "data" / "node"
NUMBERS = [-(1 << 63), -(1 << 31), -3, -2, -1, 0, 0, 1, 1, 2, 3, 5, 1 << 20, 1 << 40, (1 << 63) - 1]
REALS = [-np.inf, -1e30, -1.0, 0.0, 0.4, 7.0, 1e30, np.inf, np.nan]


def cases():
    for folder in sorted(NODES.iterdir()):
        proto = onnx.load(folder / "model.onnx")
        # A Loop may rightly go on for as long as it is told to.
        if len(proto.graph.node) > 1 or proto.graph.node[0].op_type == "Loop":
            continue
        with contextlib.suppress(smalti.UnsupportedError):
            inputs = smalti.load(proto.SerializeToString()).inputs
            if not any(value.is_sequence for value in inputs):
                paths = (folder / f"test_data_set_0/input_{i}.pb" for i in range(len(inputs)))
                yield proto, [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def spoil_array(array, random):
    shape, kind = list(array.shape), random.integers(6)
    if kind == 0:
        return array.astype(random.choice(["float32", "float64", "int64", "uint8", "bool"]))
    if kind <= 2 and array.size:
        flat = array.flatten()
        values = np.array(REALS if array.dtype.kind == "f" else NUMBERS)
        flat[random.integers(flat.size)] = random.choice(values).astype(array.dtype)
        return flat.reshape(shape)
    if kind == 3 and shape:
        shape.pop(random.integers(len(shape)))
    elif kind == 4 and shape:
        shape[random.integers(len(shape))] = random.integers(4)
    else:
        shape.insert(random.integers(len(shape) + 1), random.integers(3))
    return np.resize(array, shape)


def spoil_node(node, random):
    numbers = [int(number) for number in random.choice(NUMBERS, 4)]
    declared = list(onnx.defs.get_schema(node.op_type).attributes.values())
    if not declared or random.integers(5) == 0:
        names = node.input if random.integers(2) else node.output
        if names:
            names[random.integers(len(names))] = ""
        return
    wanted = declared[random.integers(len(declared))]
    given = next((a for a in node.attribute if a.name == wanted.name), None)
    if given is not None and given.ints:
        given.ints[random.integers(len(given.ints))] = numbers[0]
        return
    if given is not None:
        node.attribute.remove(given)
    value = {
        AttributeProto.INT: numbers[0],
        AttributeProto.INTS: numbers[: random.integers(1, 5)],
        AttributeProto.FLOAT: float(random.choice(REALS)),
    }.get(int(wanted.type))
    if value is not None:
        node.attribute.append(helper.make_attribute(wanted.name, value))


def attempt(original, arrays, random):
    proto, arrays = onnx.ModelProto(), list(arrays)
    proto.CopyFrom(original)
    for _ in range(random.integers(1, 3)):
        if arrays and random.integers(2):
            index = random.integers(len(arrays))
            arrays[index] = spoil_array(arrays[index], random)
        else:
            spoil_node(proto.graph.node[0], random)
    feeds = {}
    for value, array in zip(proto.graph.input, arrays, strict=True):
        value.type.tensor_type.ClearField("shape")
        value.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        if feeds and random.integers(2):
            proto.graph.initializer.append(numpy_helper.from_array(array, value.name))
        else:
            feeds[value.name] = array
    try:
        smalti.load(proto.SerializeToString()).run(feeds)
    except smalti.Error:
        return "refused"
    return "ran"


def main(first, end):
    np.seterr(all="ignore")
    for number, (proto, arrays) in enumerate(cases()):
        for seed in range(first, end):
            print(proto.graph.name, seed, end=" ", flush=True)
            print(attempt(proto, arrays, np.random.default_rng([number, seed])))


def test_no_malformed_node_crashes_or_hangs():
    environment = os.environ | {"SMALTI_MAX_TENSOR_BYTES": str(1 << 24)}
    command = [sys.executable, __file__, "0", "12"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout[-100:] + done.stderr
    assert min(done.stdout.count(outcome) for outcome in ("refused", "ran")) > 2000


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
