"""Programs that know nothing of kernscope. src/checks/unmodified.rs runs them under `run`."""

import importlib.util
import json
import sys
from typing import Any

SKIP_STATUS = 77
STEPS = 5


def train() -> None:
    """A few steps of a small model, whose kernels take long enough to compare."""
    import torch
    from torch.cuda import nvtx

    torch.manual_seed(0)
    layers = [torch.nn.Linear(2048, 2048), torch.nn.GELU(), torch.nn.LayerNorm(2048)]
    model = torch.nn.Sequential(*layers).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    batch = torch.ones(4096, 2048, device="cuda")
    for _ in range(STEPS):
        with nvtx.range("train"):
            with nvtx.range("forward"):
                loss = model(batch).square().mean()
            with nvtx.range("backward"):
                loss.backward()
            with nvtx.range("update"):
                optimizer.step()
                optimizer.zero_grad()
    # It doesn't synchronise, so its last kernels finish while the process exits.


def torch_profiled() -> None:
    """The same under torch.profiler. Writes each kernel's count and time to kernels.json."""
    import torch
    from torch.profiler import ProfilerActivity, profile

    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        train()
        torch.cuda.synchronize()
    profiler.export_chrome_trace("profiled.json")
    with open("profiled.json") as file:
        events = json.load(file)["traceEvents"]
    kernels: dict[str, Any] = {}
    for event in events:
        if event.get("cat") == "kernel":
            row = kernels.setdefault(event["name"], {"count": 0, "sum_ns": 0})
            row["count"] += 1
            row["sum_ns"] += round(event["dur"] * 1000)
    with open("kernels.json", "w") as file:
        json.dump(kernels, file)


def triton_add() -> None:
    import torch
    import triton
    import triton.language as tl

    globals()["tl"] = tl

    @triton.jit
    def add_kernel(x, y, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(y + at, tl.load(x + at) + tl.load(y + at))

    x, y = torch.ones(2, 1 << 20, device="cuda")
    for _ in range(STEPS):
        with torch.cuda.nvtx.range("add"):
            add_kernel[(1024,)](x, y, BLOCK=1024)
    assert y[0].item() == STEPS + 1


def jax_model() -> None:
    import jax
    import jax.numpy as jnp

    @jax.jit
    def model(x: Any) -> Any:
        with jax.named_scope("encoder"):
            x = jnp.tanh(x @ x)
        with jax.named_scope("decoder"):
            return jnp.sort(x @ x.T)

    x = jnp.ones((512, 512))
    for _ in range(STEPS):
        model(x).block_until_ready()


PROGRAMS = {
    "train": (train, "torch"),
    "torch_profiled": (torch_profiled, "torch"),
    "triton_add": (triton_add, "triton"),
    "jax_model": (jax_model, "jax"),
}

if __name__ == "__main__":
    program, package = PROGRAMS[sys.argv[1]]
    if importlib.util.find_spec(package) is None:
        sys.exit(SKIP_STATUS)
    program()
