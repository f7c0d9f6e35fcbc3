"""A real model's convolutions run on estoc."""

import copy

import pytest

torch = pytest.importorskip("torch")
timm = pytest.importorskip("timm")

import estoc.torch  # noqa: E402

pytestmark = pytest.mark.online


@pytest.fixture(scope="module")
def pretrained():
    return timm.create_model("resnet18.a1_in1k", pretrained=True).eval()


def logits_and_gradients(model, images):
    logits = model(images.requires_grad_())
    loss = torch.nn.functional.cross_entropy(logits, torch.tensor([3, 981], device=images.device))
    names, parameters = zip(*model.named_parameters(), strict=True)
    gradients = torch.autograd.grad(loss, [images, *parameters])
    return dict(zip(["logits", "images", *names], [logits, *gradients], strict=True))


# In f32, rounding may tip a ReLU's input across zero, which changes the gradients far more than the rounding itself.
@pytest.mark.parametrize(
    ("dtype", "memory_format", "of_logits", "of_gradients"),
    [
        (torch.float32, torch.contiguous_format, 1e-5, 2e-2),
        (torch.float32, torch.channels_last, 1e-5, 2e-2),
        (torch.float64, torch.contiguous_format, 1e-12, 1e-10),
    ],
    ids=["f32", "f32 channels last", "f64"],
)
def test_resnet18_gives_pytorchs_logits_and_gradients(
    device, pretrained, dtype, memory_format, of_logits, of_gradients
):
    theirs, report = copy.deepcopy(pretrained).to(device, dtype, memory_format=memory_format), {}
    mine = estoc.torch.convert(copy.deepcopy(theirs), convolutions=True, skip="fc", report=report)
    assert len(report["replaced"]) == 20
    assert list(mine.state_dict()) == list(theirs.state_dict())
    images = torch.randn(2, 3, 40, 40).to(device, dtype, memory_format=memory_format)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        found, expected = (logits_and_gradients(model, images) for model in (mine, theirs))
    for name, value in expected.items():
        assert (found[name] - value).norm() <= (of_logits if name == "logits" else of_gradients) * value.norm(), name
