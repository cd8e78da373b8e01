"""Each folder imports only from those below it, and no import, however local, closes a circle."""

import ast
import graphlib

from tests.support import ROOT

LAYERS = [
    {"cli", "__main__", "__init__"},
    {"tools"},
    {"conversion", "jetpack"},
    {"mlrt"},
    {"plugin", "library"},
    {"render"},
    {"worker"},
    {"backends"},
    {"media", "stages"},
    {"models", "timeline"},
    {"frames", "native"},
    {"options", "cache", "interpreter"},
    {"errors", "log", "reasons", "threads", "version"},
]
LOWEST_WITH_PEERS = len(LAYERS) - 2

MODULES = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in (ROOT / "vstrt").rglob("*.py")}


def imports_of(module):
    names = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            inner = [f"{node.module}.{alias.name}" for alias in node.names]
            names |= {name if {name, f"{name}.__init__"} & MODULES.keys() else node.module for name in inner}
    return {name if name in MODULES else f"{name}.__init__" for name in names if name.split(".")[0] == "vstrt"}


GRAPH = {module: imports_of(module) for module in MODULES}


def place(module):
    part = module.split(".")[1]
    return part, next(depth for depth, layer in enumerate(LAYERS) if part in layer)


def test_each_folder_imports_only_from_those_below_it():
    upward = []
    for module, imported in GRAPH.items():
        own, depth = place(module)
        for name in imported:
            other, below = place(name)
            if other != own and below <= depth and not (below == depth and depth in (0, LOWEST_WITH_PEERS)):
                upward.append(f"{module} imports {name}")
    assert not upward


def test_there_is_no_circle():
    assert len(list(graphlib.TopologicalSorter(GRAPH).static_order())) == len(MODULES)


def test_the_two_sides_of_the_worker_share_only_the_protocol():
    for own, other in ("host", "child"), ("child", "host"):
        inside = [module for module in MODULES if module.startswith(f"vstrt.worker.{own}.")]
        assert inside
        assert not [name for module in inside for name in GRAPH[module] if name.startswith(f"vstrt.worker.{other}.")]


def test_writers_and_the_plan_import_no_reader():
    readers = ("vstrt.media.decode.", "vstrt.media.images.read.", "vstrt.media.tracks.read.", "vstrt.media.survey")
    writers = ("vstrt.media.encode.", "vstrt.media.tracks.", "vstrt.media.images.write.", "vstrt.conversion.plan")
    reached, waiting = set(), [module for module in MODULES if module.startswith(writers) and ".read." not in module]
    while waiting:
        reached.add(module := waiting.pop())
        assert not [name for name in GRAPH[module] if name.startswith(readers)], module
        waiting += GRAPH[module] - reached
