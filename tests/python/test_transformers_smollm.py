"""A real model is quantised, saved, reloaded and trained."""

from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers", minversion="5.17")

import estoc.transformers  # noqa: E402

NAME, Auto = "HuggingFaceTB/SmolLM2-135M-Instruct", transformers.AutoModelForCausalLM

pytestmark = pytest.mark.online


@pytest.fixture(scope="module")
def tokens():
    text = (Path(__file__).resolve().parents[2] / "python" / "examples" / "sample.txt").read_text()
    return transformers.AutoTokenizer.from_pretrained(NAME)(text, return_tensors="pt").input_ids


@pytest.fixture(scope="module")
def wide_loss(tokens):
    with torch.no_grad():
        return Auto.from_pretrained(NAME, dtype=torch.float32)(tokens[:, :128], labels=tokens[:, :128]).loss


@pytest.mark.parametrize(("weights", "most"), [("e4m3", 1.05), ("u4", 1.5)])
@torch.no_grad()
def test_it_is_saved_and_reloaded_with_the_same_logits(weights, most, tokens, wide_loss, tmp_path):
    model, text = estoc.transformers.from_pretrained(Auto, NAME, weights, dtype=torch.float32), tokens[:, :128]
    result = model(text, labels=text)
    assert 1 != (result.loss - wide_loss).exp() < most
    model.save_pretrained(tmp_path)
    assert torch.equal(estoc.transformers.from_pretrained(Auto, tmp_path)(text).logits, result.logits)


def test_a_fine_tune_in_fp8_tracks_bf16(tokens):
    """Two epochs of two batches, with f32 weights under autocast."""

    def start():
        # Some of a bf16 checkpoint's weights lie just between two FP8 codes, where any step moves them by a whole code.
        # That makes FP8 fit a batch faster than bf16 does, so both start with noise of the size of bf16's rounding.
        torch.manual_seed(0)
        model = Auto.from_pretrained(NAME, dtype=torch.float32)
        for parameter in model.parameters():
            parameter.data.mul_(torch.empty_like(parameter).uniform_(1 - 2**-8, 1 + 2**-8))
        return model

    def losses(model):
        optimiser, history = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True), []
        for batch in 2 * tokens[:, :96].chunk(2, 1):
            with torch.autocast("cpu", torch.bfloat16):
                loss = model(batch, labels=batch).loss
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            history.append(loss.item())
        return history

    wide = losses(start())
    narrow = losses(estoc.torch.convert(start(), trainable=True, backward="e4m3"))
    print(f"losses in bf16: {wide}, and in FP8: {narrow}")
    # The two stay within a tenth of what the model learns in an epoch.
    learnt = (sum(wide[:2]) - sum(wide[2:])) / 2
    assert learnt > 0.5
    assert narrow != wide and narrow == pytest.approx(wide, abs=learnt / 10)
