"""Measures estoc against PyTorch on a GPU: the host time of a call, and a Llama-3-8B MLP in a CUDA graph.

Every result is checked before it is timed. With `--device cpu`, which is for trying the script, nothing is captured.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

import estoc
import estoc.torch

CALLS_IN_A_BURST = 200  # Few enough that the GPU's queue never fills, so the host never waits.
LAYERS_IN_A_GRAPH = 4


class MLP(nn.Module):
    def __init__(self, width: int, hidden: int, device: str) -> None:
        super().__init__()
        shapes = (width, hidden), (width, hidden), (hidden, width)
        self.gate, self.up, self.down = (nn.Linear(*shape, False, device, torch.bfloat16) for shape in shapes)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(nn.functional.silu(self.gate(x)) * self.up(x))


def medians(samplers: Sequence[Callable[[], float]], samples: int) -> list[float]:
    """The contenders take turns, so that they meet the same clocks. The first round only warms up."""
    rounds = [[sample() for sample in samplers] for _ in range(samples + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def require_near(actual: Tensor, expected: Tensor, share: float) -> float:
    """Gives the worst row's error, as a share of that row's length."""
    error = float(((actual.float() - expected.float()).norm(dim=-1) / expected.float().norm(dim=-1)).max())
    if not error <= share:
        raise SystemExit(f"a row is wrong by {error:.2%}, but the most allowed is {share:.2%}")
    return error


def host_time(shape: tuple[int, int, int], device: str, samples: int) -> None:
    m, n, k = shape
    a, weight, ours, theirs = (
        torch.randn(size, device=device, dtype=torch.bfloat16) for size in [(m, k), (n, k), (m, n), (m, n)]
    )
    b = weight.T

    def burst(multiply: Callable[..., object], out: Tensor) -> float:
        start = time.perf_counter()
        for _ in range(CALLS_IN_A_BURST):
            multiply(a, b, out=out)
        seconds = time.perf_counter() - start
        if device == "cuda":
            torch.cuda.synchronize()
        return 1e6 * seconds / CALLS_IN_A_BURST

    require_near(estoc.gemm(a, b, out=ours), torch.mm(a, b, out=theirs), 2**-7)
    our_time, their_time = medians([lambda: burst(estoc.gemm, ours), lambda: burst(torch.mm, theirs)], samples)
    print(f"{f'{m}x{n}x{k}':>16}{our_time:>12.2f}{their_time:>12.2f}{their_time / our_time:>10.2f}")


def replayer(module: nn.Module, x: Tensor) -> tuple[Callable[[], float], Tensor]:
    """A function that gives the microseconds of one pass, and the result of a pass as it is timed."""
    y = module(x)
    if not x.is_cuda:

        def on_cpu() -> float:
            start = time.perf_counter()
            module(x)
            return 1e6 * (time.perf_counter() - start)

        return on_cpu, y

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(LAYERS_IN_A_GRAPH):
            y = module(x)
    graph.replay()

    def on_gpu() -> float:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        graph.replay()  # Keeps the GPU busy while the timed replay is launched.
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return 1e3 * float(start.elapsed_time(end)) / LAYERS_IN_A_GRAPH

    return on_gpu, y


def by_definition(mlp: MLP, x: Tensor) -> Tensor:
    """The FP8 MLP, with PyTorch's own f32 products."""

    def product(rows: Tensor, layer: nn.Linear) -> Tensor:
        return estoc.quantize(rows).dequantize() @ estoc.quantize(layer.weight, (128, 128)).dequantize().T

    return product(nn.functional.silu(product(x, mlp.gate)) * product(x, mlp.up), mlp.down)


def mlp_time(wide: MLP, narrow: nn.Module, tokens: int, samples: int) -> None:
    x = torch.randn(tokens, wide.gate.in_features, device=wide.gate.weight.device, dtype=torch.bfloat16)
    (time_ours, ours), (time_theirs, theirs) = replayer(narrow, x), replayer(wide, x)
    require_near(ours, by_definition(wide, x), 0.02)
    error = require_near(ours, theirs, 0.1)
    our_time, their_time = medians([time_ours, time_theirs], samples)
    print(f"{tokens:>16}{our_time:>12.1f}{their_time:>12.1f}{their_time / our_time:>10.2f}{error:>16.1%}")


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--width", type=int, default=4096)
    parser.add_argument("--hidden", type=int, default=14336)
    parser.add_argument("--tokens", type=int, nargs="+", default=[1, 64, 4096])
    parser.add_argument("--samples", type=int, default=21)
    arguments = parser.parse_args()
    if arguments.device == "cuda" and estoc.gpu_count() == 0:
        parser.error("estoc finds no GPU")
    torch.manual_seed(0)

    machine = estoc.gpu_info() if arguments.device == "cuda" else estoc.cpu_info()
    print(f"{machine.name}, PyTorch {torch.__version__}; medians of {arguments.samples} samples, in microseconds")
    print(f"\nHost time of a BF16 call with out=\n{'MxNxK':>16}{'estoc.gemm':>12}{'torch.mm':>12}{'speed-up':>10}")
    for shape in [(64, 64, 64), (16, arguments.width, arguments.width), (256, arguments.width // 4, arguments.width)]:
        host_time(shape, arguments.device, arguments.samples)

    wide = MLP(arguments.width, arguments.hidden, arguments.device)
    narrow = estoc.torch.convert(copy.deepcopy(wide))
    print(f"\nA gated MLP of {arguments.width} by {arguments.hidden}, quantising included")
    print(f"{'tokens':>16}{'estoc FP8':>12}{'torch BF16':>12}{'speed-up':>10}{'worst row off':>16}")
    for tokens in arguments.tokens:
        mlp_time(wide, narrow, tokens, arguments.samples)


if __name__ == "__main__":
    main()
