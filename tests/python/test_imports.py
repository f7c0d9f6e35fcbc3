"""The package's modules import one another without a cycle, even inside functions or for type checkers."""

import ast
import graphlib
from pathlib import Path

import pytest

import estoc


def import_graph(root):
    """What each module of the package in the folder `root` imports from that package."""
    files = [path for part in root.iterdir() for path in (part.rglob("*.py") if part.is_dir() else [part])]
    paths = {
        ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in files
        if path.suffix in (".py", ".pyi")
    }

    def imported(node):
        if isinstance(node, ast.Import):
            return [alias.name for alias in node.names]
        assert node.level == 0, "imports must be absolute"
        return [name if (name := f"{node.module}.{alias.name}") in paths else node.module for alias in node.names]

    def with_packages(name, importer):
        """Importing a module runs the `__init__` of each package around it, unless the importer is inside that too."""
        packages = (name[:end] for end, letter in enumerate(name) if letter == ".")
        return [name, *(package for package in packages if not f"{importer}.".startswith(f"{package}."))]

    return {
        module: {
            target
            for node in ast.walk(ast.parse(path.read_text()))
            if isinstance(node, ast.Import | ast.ImportFrom)
            for name in imported(node)
            for target in with_packages(name, module)
            if target in paths
        }
        for module, path in paths.items()
    }


def test_there_is_no_cycle():
    graph = import_graph(Path(estoc.__file__).parent)
    assert "estoc._torch_ops" in graph["estoc._dispatch"] and "estoc._ops.gemm" in graph["estoc.torch._mlp"]
    graphlib.TopologicalSorter(graph).prepare()


@pytest.mark.parametrize(
    "sources",
    [
        {"a.py": "from p.b import f", "b.py": "def f():\n    from p import a"},
        {"a.py": "import p.sub.b", "sub/b.py": "", "sub/__init__.py": "import p.a"},
    ],
)
def test_a_hidden_cycle_is_found(tmp_path, sources):
    (tmp_path / "p" / "sub").mkdir(parents=True)
    for name, source in sources.items():
        (tmp_path / "p" / name).write_text(source)
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(import_graph(tmp_path / "p")).prepare()
