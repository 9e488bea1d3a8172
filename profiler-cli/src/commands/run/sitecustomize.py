"""Turns on PyTorch's own NVTX ranges as soon as the program has imported it.

`kernscope run --pytorch` puts this file's folder first on PYTHONPATH.
"""

from __future__ import annotations

import atexit
import contextlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def without_synchronizing(torch: Any) -> Iterator[None]:
    """`emit_nvtx` synchronises the device, which would initialise CUDA before the program does."""
    synchronize = torch.cuda.synchronize
    torch.cuda.synchronize = lambda *args, **kwargs: None
    try:
        yield
    finally:
        torch.cuda.synchronize = synchronize


def emit_nvtx(torch: Any) -> None:
    shapes = os.environ.get("KERNSCOPE_PYTORCH") == "shapes"
    try:
        ranges = torch.autograd.profiler.emit_nvtx(record_shapes=shapes)
        with without_synchronizing(torch):
            ranges.__enter__()
    except Exception as error:
        print(f"kernscope: PyTorch's NVTX ranges stay off: {error}", file=sys.stderr)
        return

    def stop() -> None:
        # The program may have replaced our profiler with one of its own.
        with contextlib.suppress(Exception), without_synchronizing(torch):
            ranges.__exit__(None, None, None)

    atexit.register(stop)


class TorchFinder:
    """Finds `torch` as the other finders do, and calls `emit_nvtx` once it has been loaded."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "torch":
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        specs = (finder.find_spec(name, path, target) for finder in others)
        spec = next(filter(None, specs), None)
        loader: Any = spec.loader if spec else None
        if loader is not None:
            load = loader.exec_module

            def load_then_emit(module: Any) -> None:
                load(module)
                if module.__name__ == "torch":
                    emit_nvtx(module)

            loader.exec_module = load_then_emit
        return spec


def run_hidden_sitecustomize() -> None:
    """Runs the `sitecustomize` that Python would have run without this one."""
    others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec(__name__, others)
    if spec and spec.loader:
        module = sys.modules[__name__] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


sys.meta_path.insert(0, TorchFinder())
run_hidden_sitecustomize()
