"""What programs written against release 0.1.0 rely on. The API may grow, but none of this may change.

`release-0.1.0.json` is what `python test_release.py` printed with that release on PYTHONPATH. Never regenerate it: a
later release gets a file of its own.
"""

import functools
import importlib
import inspect
import json
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import estoc

MODULES = ["estoc", "estoc.layout", "estoc.torch", "estoc.deep_gemm", "estoc.deep_gemm.utils"]
CALLS = ["gemm", "grouped_gemm", "quantize", "dequantize", "reduce"]
OPS = [*CALLS, *(f"{call}_out" for call in CALLS), "linear"]

# The keywords behind each `**keywords`, which no signature shows.
EPILOGUE = "alpha beta out_dtype workspace kernel max_threads"
LIST = f"{EPILOGUE} activation math max_sms batch_invariant constant_b tuning"
ROW_GROUPS = "ends group_ids counts expected_rows"
KEYWORDS = {
    "gemm": f"{LIST} c bias",
    "gemm_list": LIST,
    "grouped_gemm": f"{LIST} c bias {ROW_GROUPS} k_ends",
    "gemm_candidates": f"{LIST} c bias {ROW_GROUPS} k_ends",
    "quantize": f"{ROW_GROUPS} origin scale_dtype eps pow2 reciprocal swiglu max_threads",
    "reduce": f"{EPILOGUE} c",
}


@pytest.fixture(scope="module")
def released():
    return json.loads(Path(__file__).with_name("release-0.1.0.json").read_text())


def imported(module):
    if module not in ("estoc", "estoc.layout"):
        pytest.importorskip("torch")
    return importlib.import_module(module)


def parameters(value):
    """A callable's parameters as Python spells them, with `*` first in a keyword-only one. None if it has none."""
    try:
        found = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):  # A property, a module, or a function of the binding.
        return None
    marks = {inspect.Parameter.KEYWORD_ONLY: "* ", inspect.Parameter.POSITIONAL_ONLY: "/ "}
    return [marks.get(each.kind, "") + str(each.replace(annotation=each.empty)) for each in found]


def grew_compatibly(old, new):
    """Whether every call that fitted the `old` parameters binds in the same way to the `new` ones."""
    old_positional, new_positional = ([each for each in side if not each.startswith("*")] for side in (old, new))
    added = [each for each in new if each not in old]
    return (
        new_positional[: len(old_positional)] == old_positional
        and set(old) <= set(new)
        and all("=" in each or (each.startswith("*") and not each.startswith("* ")) for each in added)
        and (new_positional == old_positional or not any(each[0] == "*" and each[1] not in "* " for each in old))
    )


def schemas():
    ops = pytest.importorskip("torch").ops.estoc
    imported("estoc.torch")
    return {name: str(getattr(ops, name).default._schema) for name in OPS}


def schema_parts(schema):
    """The positional arguments, the keyword-only ones and the results."""
    arguments, results = schema.partition("(")[2].rsplit(") -> ", 1)
    positional, _, keywords = arguments.partition(", *, ")
    return positional.split(", "), keywords.split(", ") if keywords else [], results


def schema_grew_at_its_ends(old, new):
    (*old_lists, old_results), (*new_lists, new_results) = schema_parts(old), schema_parts(new)
    return old_results == new_results and all(
        after[: len(before)] == before and all("=" in added for added in after[len(before) :])
        for before, after in zip(old_lists, new_lists, strict=True)
    )


def layers():
    torch, ours = pytest.importorskip("torch"), imported("estoc.torch")
    nn, linear = torch.nn, ours.Linear
    # The shards of rank 1 of 2, with no process group.
    with mock.patch.multiple(torch.distributed, get_rank=lambda _: 1, get_world_size=lambda _: 2):
        column, row = ours.ColumnParallelLinear(linear(300, 200)), ours.RowParallelLinear(linear(300, 200))
    return {
        "Linear": linear(300, 200),
        "Linear in bf16": linear(300, 200, dtype=torch.bfloat16, block=(1, 128), pow2=True),
        "Linear, trainable": linear(300, 200, bias=False, trainable=True),
        "GatedMLP": ours.GatedMLP(linear(200, 256), linear(200, 256), linear(256, 200)),
        "ColumnParallelLinear": column,
        "RowParallelLinear": row,
        "convert": ours.convert(nn.Sequential(nn.Linear(300, 200), nn.LayerNorm(200))),
    }


def state_of(layer):
    return {key: f"{tensor.dtype} {list(tensor.shape)}" for key, tensor in layer.state_dict().items()}


@pytest.mark.parametrize("module", MODULES)
def test_names_and_parameters(released, module):
    root = imported(module)
    for path, old in released[module].items():
        value = functools.reduce(getattr, path.split("."), root)
        if old is not None and old[-1:] == ["* ensure_zero_padding=True"]:
            old = old[:-2]  # DeepGEMM reordered these two. `test_psum_arguments_by_position` calls in both orders.
        if old is not None:
            assert grew_compatibly(old, parameters(value)), f"{path} took {old}, but takes {parameters(value)}"


@pytest.mark.parametrize("module", MODULES)
def test_what_a_star_imports(released, module):
    root = imported(module)
    names = getattr(root, "__all__", dir(root))
    assert [path for path in released[module] if "." not in path and path[0] != "_" and path not in names] == []


def test_named_tuples_unpack_as_before(released):
    for path, fields in released["fields"].items():
        assert list(functools.reduce(getattr, path.split("."), estoc)._fields) == fields


def test_device_error_is_caught_as_before():
    assert issubclass(estoc.DeviceError, ValueError) and issubclass(estoc.DeviceError, RuntimeError)


@pytest.mark.parametrize("call", KEYWORDS)
def test_keywords(call):
    a, rows = np.ones((4, 4), np.float32), {"ends": np.array([4], np.int32)}
    arguments, needed = {
        "gemm": ((a, a), {}),
        "gemm_list": (([a], [a]), {}),
        "grouped_gemm": ((a, a[None]), rows),
        "gemm_candidates": ((a, a[None]), rows),
        "quantize": ((a,), rows),
        "reduce": ((a,), {}),
    }[call]
    getattr(estoc, call)(*arguments, **dict.fromkeys(KEYWORDS[call].split()) | needed)
    with pytest.raises(TypeError, match="there is no keyword unheard_of"):
        getattr(estoc, call)(*arguments, unheard_of=None, **needed)


def test_schemas_that_exported_programs_name(released):
    for name, schema in schemas().items():
        assert schema_grew_at_its_ends(released["schemas"][name], schema), f"{released['schemas'][name]} is {schema}"


def test_layers_keep_their_state_dicts_and_attributes(released):
    for name, layer in layers().items():
        assert state_of(layer) == released["state dicts"][name]
        assert [attribute for attribute in released["attributes"][name] if not hasattr(layer, attribute)] == []


@pytest.mark.parametrize(
    ("new", "compatible"),
    [
        (lambda a, b=1, *, out=None: 0, True),
        (lambda a, b=1, c=2, *, pow2=False, out=None, **keywords: 0, True),
        (lambda x, b=1, *, out=None: 0, False),
        (lambda a, c=2, b=1, *, out=None: 0, False),
        (lambda a, b=2, *, out=None: 0, False),
        (lambda a, *, b=1, out=None: 0, False),
        (lambda a, /, b=1, *, out=None: 0, False),
        (lambda a, b=1: 0, False),
        (lambda a, b=1, *, out=None, kernel: 0, False),
    ],
)
def test_growth_of_parameters_is_told_from_a_break(new, compatible):
    assert grew_compatibly(["a", "b=1", "* out=None"], parameters(new)) == compatible


@pytest.mark.parametrize(
    ("new", "compatible"),
    [
        ("f(Tensor a, Tensor? rows=None, *, float? alpha=None, int? n=None) -> Tensor[]", True),
        ("f(Tensor a, Tensor? rows, *, float? alpha=None) -> Tensor[]", False),
        ("f(Tensor a, *, int? n=None, float? alpha=None) -> Tensor[]", False),
        ("f(Tensor a, *, float? alpha=None) -> Tensor", False),
    ],
)
def test_growth_of_a_schema_is_told_from_a_break(new, compatible):
    assert schema_grew_at_its_ends("f(Tensor a, *, float? alpha=None) -> Tensor[]", new) == compatible


def public_names(module):
    """Each public name of a module, and each member of its classes, with its parameters."""

    def is_own(value):
        home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
        return home.startswith(module.__name__)

    names = getattr(module, "__all__", None) or [name for name, value in vars(module).items() if is_own(value)]
    found = {name: getattr(module, name) for name in names if name[0] != "_"}
    special = ("__call__", "__getitem__", "__len__", "__eq__", "__hash__", "_repr_svg_")
    for name, value in list(found.items()):
        members = [member for member in vars(value) if member[0] != "_" or member in special]
        found |= {f"{name}.{member}": getattr(value, member) for member in members if inspect.isclass(value)}
    found |= {"__version__": estoc.__version__} if module is estoc else {}
    native = (estoc.TuningTable, *(getattr(estoc.TuningTable, name) for name in vars(estoc.TuningTable)))
    return {name: None if any(value is each for each in native) else parameters(value) for name, value in found.items()}


def snapshot():
    parts = {module: public_names(imported(module)) for module in MODULES}
    tuples = {name: getattr(estoc, name) for name in estoc.__all__} | {
        "layout.BankConflicts": estoc.layout.BankConflicts
    }
    parts["fields"] = {name: value._fields for name, value in tuples.items() if hasattr(value, "_fields")}
    parts["schemas"] = schemas()
    parts["state dicts"] = {name: state_of(layer) for name, layer in layers().items()}
    inherited = dir(importlib.import_module("torch").nn.Sequential())
    parts["attributes"] = {
        name: [each for each in dir(layer) if each[0] != "_" and each not in inherited]
        for name, layer in layers().items()
    }
    return parts


if __name__ == "__main__":
    sections = []
    for title, entries in snapshot().items():
        lines = ",\n".join(f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in entries.items())
        sections.append(f' "{title}": {{\n{lines}\n }}')
    print("{\n" + ",\n".join(sections) + "\n}")
