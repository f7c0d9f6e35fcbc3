"""Quantises a language model from Hugging Face, and shows its perplexity and its text before and after."""

import argparse
from pathlib import Path
from typing import Any

import torch
import transformers

import estoc.torch

MODELS = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"


def load(names: list[str]) -> tuple[str, Any, Any]:
    """The first of the models that can be had."""
    for name in names:
        try:
            model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
            return name, model, transformers.AutoTokenizer.from_pretrained(name)
        except OSError as error:
            print(f"{name} cannot be loaded: {error}")
    raise SystemExit(1)


def perplexity(model: Any, tokens: torch.Tensor) -> float:
    return float(model(tokens, labels=tokens).loss.exp())


def continuation(model: Any, tokenizer: Any, prompt: str, length: int) -> str:
    inputs = tokenizer(prompt, return_tensors="pt").to(model.device)
    tokens = model.generate(**inputs, max_new_tokens=length, do_sample=False, pad_token_id=tokenizer.eos_token_id)
    return str(tokenizer.decode(tokens[0], skip_special_tokens=True))


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help=f"a name or a folder (by default {', or else '.join(MODELS)})")
    parser.add_argument("--device", default="cuda" if estoc.gpu_count() and torch.cuda.is_available() else "cpu")
    parser.add_argument("--weights", default="e4m3", help="their type, such as e4m3 or u4")
    parser.add_argument("--block", type=int, nargs=2, help="the rows and the columns that share a scale")
    parser.add_argument("--text", type=Path, default=Path(__file__).with_name("sample.txt"), help="for the perplexity")
    parser.add_argument("--prompt", default="The quickest way to multiply two large matrices is")
    parser.add_argument("--new-tokens", type=int, default=24)
    arguments = parser.parse_args()

    name, model, tokenizer = load([arguments.model] if arguments.model else list(MODELS))
    model.to(arguments.device)
    tokens = tokenizer(arguments.text.read_text(), return_tensors="pt").input_ids.to(arguments.device)
    tokens = tokens[:, : model.config.max_position_embeddings]
    print(f"{name} on {arguments.device}, with a text of {tokens.shape[1]} tokens")

    before = perplexity(model, tokens)
    print(f"before: {continuation(model, tokenizer, arguments.prompt, arguments.new_tokens)!r}")
    report: dict[str, Any] = {}
    estoc.torch.convert(model, weights=arguments.weights, block=arguments.block, experts=True, report=report)
    after = perplexity(model, tokens)
    print(f"after:  {continuation(model, tokenizer, arguments.prompt, arguments.new_tokens)!r}")

    print(f"{report['share']:.1%} of the parameters are now {arguments.weights}")
    print(f"perplexity before: {before:.3f}")
    print(f"perplexity after:  {after:.3f} ({after / before - 1:+.2%})")


if __name__ == "__main__":
    main()
