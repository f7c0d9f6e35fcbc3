"""Prints how much faster whole models run on estoc than in plain PyTorch in BF16, in the same mode.

The models have random weights. Each row compares the two models' logits before it times them. On the CPU, which is for
trying the script, nothing is captured in a graph.
"""

import argparse
import copy
import csv
import fnmatch
import functools
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from benchmark import medians
from torch import Tensor
from transformers.integrations.sdpa_attention import sdpa_attention_forward

import estoc
import estoc.torch
import estoc.transformers

Step = Callable[[], Tensor]

SETTINGS = "hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads vocab_size"
ROUTING = "num_experts num_experts_per_tok moe_intermediate_size"
# For each kind of model, those settings at full size and with --tiny.
SIZES = {
    "llama": ((4096, 14336, 4, 32, 8, 16384), (128, 256, 1, 2, 1, 64)),
    "qwen3_moe": ((2048, 6144, 3, 32, 4, 16384, 128, 8, 768), (128, 256, 1, 2, 1, 64, 4, 2, 128)),
}
BLOCKS = {"e4m3": (128, 128), "u4": (1, 128)}
# The two models have the same weights, so their logits differ by the rounding of activations, and by the experts that
# this makes a token choose differently. Random weights amplify both. Unrelated logits would differ by 1.4.
LARGEST_ERROR = {("llama", "e4m3"): 0.3, ("llama", "u4"): 0.1, ("qwen3_moe", "e4m3"): 0.6}


class Case(NamedTuple):
    """What both models do. A single token follows cached ones."""

    kind: str
    mode: str  # "eager", "graph", "compiled", which is in a graph too, or "training".
    tokens: int
    sequences: int = 1
    dtype: torch.dtype = torch.bfloat16


ROWS = {
    "llama-fp8-eager-1": (Case("llama", "eager", 1), "e4m3"),
    "llama-fp8-compiled-1": (Case("llama", "compiled", 1), "e4m3"),
    "llama-fp8-compiled-4096": (Case("llama", "compiled", 4096), "e4m3"),
    "llama-fp8-training-bf16": (Case("llama", "training", 4096), "e4m3"),
    "llama-fp8-training-f32": (Case("llama", "training", 4096, dtype=torch.float32), "e4m3"),
    "llama-u4-compiled-1": (Case("llama", "compiled", 1), "u4"),
    "qwen3-fp8-graph-32x1": (Case("qwen3_moe", "graph", 1, sequences=32), "e4m3"),
    "qwen3-fp8-graph-4096": (Case("qwen3_moe", "graph", 4096), "e4m3"),
}

# While it is compiled or captured, transformers gives PyTorch's attention a mask even for plain causal attention, which
# rules out its fastest kernels. Under a name that has no mask function, it gets none.
transformers.AttentionInterface.register("unmasked", sdpa_attention_forward)


def wide_model(case: Case, options: argparse.Namespace) -> Any:
    settings = dict(zip(f"{SETTINGS} {ROUTING}".split(), SIZES[case.kind][options.tiny], strict=False))
    config = transformers.AutoConfig.for_model(case.kind, **settings, head_dim=128, max_position_embeddings=8192)
    # A training step is eager, so it gets no mask anyway. Both models then wait for the check for packed sequences.
    chosen = {"attn_implementation": "sdpa" if case.tokens == 1 or case.mode == "training" else "unmasked"}
    if case.kind == "qwen3_moe":
        config.norm_topk_prob, chosen["experts_implementation"] = True, "grouped_mm"
    torch.manual_seed(0)
    with torch.device(options.device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=case.dtype, **chosen)
    return model.train(case.mode == "training")


def converted(wide: Any, weights: str) -> Any:
    """A copy on estoc. `wide` gets the rounded weights too, so that the check of the logits can be tight."""
    for name, parameter in wide.named_parameters():
        if "_proj" in name:
            estoc.quantize(parameter.detach(), BLOCKS[weights], weights).dequantize(out=parameter.detach())
    model = copy.deepcopy(wide)
    model.set_attn_implementation("estoc")
    if wide.training:
        return estoc.torch.convert(model, trainable=True, backward="e4m3")
    return estoc.torch.convert(model, weights=weights, experts=True, share_inputs=True)


def training_step(model: Any, tokens: Tensor) -> Step:
    # The rate is so low that the timed steps leave the weights, and so the power that the GPU draws, as they were.
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-7, fused=True)

    def step() -> Tensor:
        with torch.autocast(tokens.device.type, torch.bfloat16, enabled=model.dtype == torch.float32):
            result = model(tokens, labels=tokens, use_cache=False)
        result.loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        return result.logits.detach()

    return step


def decoding_step(forward: Callable[..., Any], config: Any, tokens: Tensor, cached: int, is_static: bool) -> Step:
    """Each step puts the cache back as it was, so all do the same work."""
    # The room is a multiple of 16, since PyTorch's attention would otherwise pad a copy of the mask in each layer.
    cache = transformers.StaticCache(config, cached + 16) if is_static else transformers.DynamicCache(config=config)
    for layer in range(config.num_hidden_layers):
        shape = 2, len(tokens), config.num_key_value_heads, cached, config.head_dim
        cache.update(*torch.randn(shape, device=tokens.device, dtype=torch.bfloat16), layer)
    lengths = [layer.cumulative_length for layer in cache.layers] if is_static else []
    contents = [(layer.keys, layer.values) for layer in cache.layers]

    def step() -> Tensor:
        logits = forward(tokens, past_key_values=cache, use_cache=True).logits
        if is_static:
            torch._foreach_sub_(lengths, 1)  # They are on the device, so a graph replays this too.
        else:
            for layer, (keys, values) in zip(cache.layers, contents, strict=True):
                layer.keys, layer.values = keys, values
        return logits

    return step


def captured(step: Step) -> Step:
    """The warm-up compiles, plans and loads the kernels, none of which may happen during a capture."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        logits = step()

    # The graph holds only addresses, so the step must keep the model, its input and its cache alive.
    def replay(owner: Step = step) -> Tensor:
        graph.replay()
        return logits

    return replay


def prepared(model: Any, case: Case, options: argparse.Namespace) -> Step:
    torch.manual_seed(1)
    length, cached = (min(case.tokens, 24), 16) if options.tiny else (case.tokens, 512)
    tokens = torch.randint(model.config.vocab_size, (case.sequences, length), device=options.device)
    if case.mode == "training":
        return training_step(model, tokens)
    forward = model
    if case.mode == "compiled":
        forward = torch.compile(model, fullgraph=True, dynamic=False, backend=options.backend)

    def prefill() -> Tensor:
        # Without a cache, a traced model cannot rule out packed sequences, and builds a mask for them.
        return forward(tokens, use_cache=True).logits

    step = decoding_step(forward, model.config, tokens, cached, case.mode != "eager") if length == 1 else prefill
    return captured(step) if case.mode != "eager" and options.device == "cuda" else step


def microseconds(step: Step, repeats: int, device: str) -> float:
    """By the host's clock, since an eager model's time is mostly the host's."""
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        step()
    wait()
    return 1e6 * (time.perf_counter() - start) / repeats


class Baselines:
    """Keeps a model in BF16 for the rows that share its case, so that it is compiled once."""

    def __init__(self, names: list[str], options: argparse.Namespace) -> None:
        self.cases, self.options = [ROWS[name][0] for name in names], options
        self.kept: dict[Case, tuple[Any, Step]] = {}

    def take(self, case: Case) -> tuple[Any, Step]:
        self.cases.remove(case)
        if case not in self.kept:
            model = wide_model(case, self.options)
            self.kept[case] = model, prepared(model, case, self.options)
        return self.kept[case] if case in self.cases else self.kept.pop(case)


def measured(name: str, baselines: Baselines, options: argparse.Namespace) -> tuple[str, ...]:
    case, weights = ROWS[name]
    with torch.set_grad_enabled(case.mode == "training"):
        wide, theirs = baselines.take(case)
        ours = prepared(converted(wide, weights), case, options)
        actual, expected = ours().float(), theirs().float()
        error, limit = float((actual - expected).norm() / expected.norm()), LARGEST_ERROR[case.kind, weights]
        if not error <= limit:
            raise ValueError(f"the logits differ by {error:.1%}, but the most allowed is {limit:.0%}")
        repeats = 1 if options.device == "cpu" else 20 if case.tokens == 1 else 3
        samplers = [functools.partial(microseconds, step, repeats, options.device) for step in (ours, theirs)]
        own, other = medians(samplers, options.samples)
    return name, f"{own:.1f}", f"{other:.1f}", f"{other / own:.3f}", f"{error:.4f}"


def parsed() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"The rows are {', '.join(ROWS)}.")
    parser.add_argument("rows", nargs="*", default=["*"], help="names of rows, or patterns such as 'qwen3-*'")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--samples", type=int, default=9)
    parser.add_argument("--csv", type=Path, help="also writes each row to this file, as soon as it is measured")
    parser.add_argument("--backend", default="inductor", help="that of torch.compile")
    parser.add_argument("--tiny", action="store_true", help="shrinks the models and their inputs")
    options = parser.parse_args()
    for pattern in options.rows:
        if not fnmatch.filter(ROWS, pattern):
            parser.error(f"{pattern} matches no row; the rows are {', '.join(ROWS)}")
    if options.samples < 1:
        parser.error(f"--samples is {options.samples}, but it must be at least 1")
    if options.device == "cuda" and not (estoc.gpu_count() and torch.cuda.is_available()):
        parser.error("there is no GPU that both estoc and PyTorch can use; try --device cpu --tiny")
    return options


def main() -> None:
    options = parsed()
    names = [name for name in ROWS if any(fnmatch.fnmatch(name, pattern) for pattern in options.rows)]
    table: list[tuple[str, ...]] = []

    def add(row: tuple[str, ...]) -> None:
        table.append(row)
        print(f"{row[0]:<26}", *(f"{cell:>11}" for cell in row[1:]), flush=True)
        if options.csv:
            with options.csv.open("w", newline="") as file:
                csv.writer(file).writerows(table)

    machine = estoc.gpu_info() if options.device == "cuda" else estoc.cpu_info()
    print(f"{machine.name}, PyTorch {torch.__version__}, transformers {transformers.__version__}")
    add(("row", "estoc_us", "bf16_us", "speed_up", "error"))
    baselines, failed = Baselines(names, options), []
    for name in names:
        try:
            add(measured(name, baselines, options))
        except Exception:  # The other rows are still worth their time.
            traceback.print_exc()
            failed.append(name)
    if failed:
        sys.exit(f"these rows failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
