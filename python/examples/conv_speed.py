"""Times timm's ResNet-18 with its convolutions on estoc and on PyTorch, once their logits agree."""

import argparse
import copy
import statistics
import time
from collections.abc import Callable

import timm
import torch

import estoc.torch

FORMATS = {"channels first": torch.contiguous_format, "channels last": torch.channels_last}
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}


def infer(model: torch.nn.Module, images: torch.Tensor) -> torch.Tensor:
    with torch.no_grad():
        return model(images)


def train(model: torch.nn.Module, images: torch.Tensor) -> None:
    model.zero_grad()
    model(images).square().mean().backward()


def milliseconds(step: Callable[..., object], model: torch.nn.Module, images: torch.Tensor) -> float:
    start = time.perf_counter()
    step(model, images)
    if images.is_cuda:
        torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - start)


def print_rows(layout: str, options: argparse.Namespace) -> None:
    form = {"device": options.device, "dtype": DTYPES[options.dtype], "memory_format": FORMATS[layout]}
    theirs = timm.create_model("resnet18").to(**form).eval()
    mine = estoc.torch.convert(copy.deepcopy(theirs), convolutions=True, skip="fc")
    images = torch.randn(options.batch, 3, options.size, options.size).to(**form)
    found, expected = infer(mine, images).float(), infer(theirs, images).float()
    if not (found - expected).norm() <= 0.05 * expected.norm():
        raise SystemExit(f"with {layout}, the logits differ by {(found - expected).norm() / expected.norm():.1%}")
    for name, step in (("forward", infer), ("forward and backward", train)):
        models = [model.train(step is train) for model in (mine, theirs)]
        # The two take turns, so that both meet the same load on the machine. The first turn only warms up.
        turns = [[milliseconds(step, model, images) for model in models] for _ in range(options.samples + 1)]
        own, others = map(statistics.median, zip(*turns[1:], strict=True))
        print(f"| {layout} | {name} | {own:.1f} | {others:.1f} | {others / own:.2f} |", flush=True)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"it is {text}, but must be at least 1")
    return int(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--dtype", choices=DTYPES, default="f32")
    parser.add_argument("--batch", type=positive, default=8)
    parser.add_argument("--size", type=positive, default=224, help="the side of an image")
    parser.add_argument("--samples", type=positive, default=9)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    print("| Layout | Pass | estoc, ms | PyTorch, ms | Speed over PyTorch's |\n|---|---|--:|--:|--:|")
    for each in FORMATS:
        print_rows(each, arguments)
