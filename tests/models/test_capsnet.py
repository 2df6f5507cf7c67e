import copy
import pickle
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits, load_sample_image

from benchmarks.baselines import torch_capsnet
from capsgnn.kernels import sparse_maps
from capsgnn.kernels.spectral import spectra_pay
from capsgnn.layers import LeakyRouting, capsule_length, margin_loss
from capsgnn.layers.routing import RULES
from capsgnn.models import CapsNet, ImageDecoder
from tests.compare import assert_near
from tests.models.steps import assert_a_step_lowers_the_loss
from tests.threads import torch_threads

SMALL = {"filters": 16, "primary_types": 4}


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


def digits(size):
    """Sparse: light strokes on black."""
    images = torch.tensor(load_digits().images[:8], dtype=torch.float32)[:, None] / 16
    return F.interpolate(F.pad(images, (2, 2, 2, 2)), size).expand(-1, 3, -1, -1)


def photographs(size):
    """Dense and smooth."""
    both = torch.stack([torch.tensor(load_sample_image(f"{n}.jpg")) for n in ("china", "flower")])
    return F.interpolate(both.permute(0, 3, 1, 2) / 255, size, mode="area")


def test_it_has_the_published_number_of_parameters():
    assert count(CapsNet((1, 28, 28), 10)) == 8_215_568
    assert count(CapsNet((1, 28, 28), 10, reconstruction=False)) == 6_804_224


@pytest.mark.parametrize(("batch", "way"), [(2, "direct"), (24, "spectral"), (5, "sparse")])
def test_values_and_gradients_equal_those_of_the_plain_network(batch, way):
    assert spectra_pay((batch, 256, 20, 20), (256, 256, 9, 9), (2, 2)) == (way == "spectral")
    net, plain = CapsNet((1, 28, 28), 10), torch_capsnet.CapsNet()
    net.conv.bias.data -= 0.15 * (way == "sparse")
    twins = {
        name: plain.get_parameter(name.replace("classes.", "").replace("layers.", ""))
        for name, _ in net.named_parameters()
    }
    net_parameters = dict(net.named_parameters())
    for name, twin in twins.items():
        twin.data.copy_(net_parameters[name])
    images, labels = torch.rand(batch, 1, 28, 28), torch.randint(10, (batch,))
    watch = mock.patch.object(sparse_maps, "sparse_conv2d", wraps=sparse_maps.sparse_conv2d)
    with torch_threads(2), watch as sparse:
        losses = net.loss(images, labels), plain.loss(images, labels)
    assert sparse.called == (way == "sparse")
    assert_near(*losses, 1e-5)
    with torch.no_grad():
        assert_near(net.capsules(images).classes, plain(images), 2e-5)
    sum(losses).backward()
    for name, twin in twins.items():
        assert (net_parameters[name].grad - twin.grad).norm() < 1e-3 * twin.grad.norm(), name


@pytest.mark.parametrize(
    ("shape", "grid", "drawn"),
    [
        ((1, 1, 1), 1 * 1, (1, 1)),
        ((1, 16, 16), 1 * 1, (16, 16)),
        ((1, 28, 40), 6 * 12, (28, 40)),
        ((3, 32, 32), 8 * 8, (32, 32)),
        ((1, 64, 64), 24 * 24, (64, 64)),
        ((2, 80, 65), 12 * 9, (40, 33)),
        ((1, 9, 500), 1 * 8, (9, 32)),
        ((3, 227, 227), 7 * 7, (29, 29)),
    ],
)
def test_a_step_lowers_the_loss_at_any_image_size(shape, grid, drawn):
    net = CapsNet(shape, 196 if shape[1] == 227 else 3, **SMALL)
    images, labels = torch.rand(2, *shape), torch.tensor([0, 2])
    assert net.capsules(images).primary.shape[1] == 4 * grid
    assert net.reconstruct(images).shape == (2, shape[0], *drawn)
    assert_a_step_lowers_the_loss(net, images, labels)


@pytest.mark.parametrize("size", [(16, 16), (28, 28), (32, 48), (100, 227)])
def test_capsules_start_in_the_working_range_on_any_kind_of_image(size):
    net = CapsNet((3, *size), 10, reconstruction=False)
    flat = torch.tensor([0.0, 1.0]).view(2, 1, 1, 1).expand(-1, 3, *size)
    for images in digits(size), photographs(size), torch.rand(2, 3, *size), flat:
        with torch.no_grad():
            for level in net.capsules(images)[:2]:
                assert 0.05 < capsule_length(level).mean() < 0.8


def test_it_learns_26_classes():
    shapes = (torch.rand(26, 1, 4, 4) > 0.5).float()
    net = CapsNet((1, 16, 16), 26)
    optimizer = torch.optim.Adam(net.parameters(), 1e-3, fused=True)

    def draw():
        return 0.2 + 0.5 * F.interpolate(shapes, 16) + 0.3 * torch.rand(26, 1, 16, 16)

    for _ in range(25):
        optimizer.zero_grad()
        net.loss(draw(), torch.arange(26)).backward()
        optimizer.step()
    assert (net(draw()).argmax(1) == torch.arange(26)).float().mean() > 0.9


def test_a_prediction_is_the_same_alone_and_in_a_batch():
    net, images = CapsNet((1, 28, 28), 10).eval(), torch.rand(24, 1, 28, 28)
    with torch.inference_mode():
        torch.testing.assert_close(net(images)[5:6], net(images[5:6]))
        assert net(images[:0]).shape == (0, 10)


@pytest.mark.parametrize("routing", RULES)
def test_the_loss_is_the_rules_plus_the_scaled_pixel_error(routing):
    net = CapsNet((1, 20, 20), 3, routing=routing, **SMALL)
    images, labels = torch.rand(4, 1, 20, 20), torch.tensor([0, 2, 1, 1])
    error = (net.reconstruct(images, labels) - images).square().sum() / 4
    expected = net.classes.routing.loss(net(images), labels) + 0.0005 * error
    torch.testing.assert_close(net.loss(images, labels), expected)


def test_without_a_decoder_the_loss_is_the_margin_loss_of_any_labels():
    net, images = CapsNet((1, 20, 20), 3, reconstruction=False, **SMALL), torch.rand(2, 1, 20, 20)
    labels = torch.tensor([[1, 0, 1], [torch.nan, 1, 0]])
    torch.testing.assert_close(net.loss(images, labels), margin_loss(net(images), labels))


def test_one_iteration_couples_evenly():
    net, images = CapsNet((1, 20, 20), 4, iterations=1, **SMALL), torch.rand(2, 1, 20, 20)
    couplings = net.capsules(images, return_couplings=True).couplings
    torch.testing.assert_close(couplings, torch.full((2, 16, 4), 0.25))


def test_unlabelled_images_are_drawn_from_the_predicted_class():
    net, images = CapsNet((1, 20, 20), 5, **SMALL), torch.rand(6, 1, 20, 20)
    predicted = net(images).argmax(1)
    assert torch.equal(net.reconstruct(images), net.reconstruct(images, predicted))
    assert not torch.equal(net.reconstruct(images), net.reconstruct(images, (predicted + 1) % 5))


def test_the_decoder_compares_with_block_means_of_a_larger_image():
    decoder, capsules = ImageDecoder(3, 4, (1, 2, 3), hidden=[5]), torch.randn(2, 3, 4)
    images = torch.rand(2, 1, 4, 6)
    expected = (decoder(capsules) - F.avg_pool2d(images, 2)).square().sum() / 2
    torch.testing.assert_close(decoder.loss(capsules, images), expected)


def test_capsule_dropout_acts_only_in_training():
    net, images = CapsNet((1, 20, 20), 3, capsule_dropout=0.5, **SMALL), torch.rand(2, 1, 20, 20)
    assert not torch.equal(net(images), net(images))
    assert torch.equal(net.eval()(images), net(images))


def test_the_papers_other_configurations():
    cifar, norb = CapsNet.cifar10(filters=4), CapsNet.smallnorb(filters=4)
    assert isinstance(cifar.classes.routing, LeakyRouting)
    assert (cifar.image_shape, cifar.classes.weight.shape) == ((3, 24, 24), (4 * 4 * 64, 10, 8, 16))
    assert (norb.image_shape, norb.classes.weight.shape) == ((2, 32, 32), (8 * 8 * 32, 5, 8, 16))


@pytest.mark.parametrize("mode", ["float64", "bfloat16", "autocast"])
def test_other_precisions_give_nearly_the_same_loss_and_gradient(mode):
    net, images, labels = (
        CapsNet((1, 20, 20), 3, **SMALL),
        torch.rand(3, 1, 20, 20),
        torch.arange(3),
    )
    dtype = torch.float32 if mode == "autocast" else getattr(torch, mode)
    other = copy.deepcopy(net).to(dtype)
    with torch.autocast("cpu", enabled=mode == "autocast"):
        loss = other.loss(images.to(dtype), labels)
    expected = net.loss(images, labels)
    (loss + expected).backward()
    assert_near(loss, expected, 2e-2)
    assert_near(other.primary.weight.grad, net.primary.weight.grad, 5e-2)


def test_it_pickles_compiles_and_exports_for_any_batch():
    net, images = CapsNet((1, 16, 20), 3, **SMALL), torch.rand(5, 1, 16, 20)
    batch = ({0: torch.export.Dim("batch")},)
    exported = torch.export.export(net, (images[:3],), dynamic_shapes=batch).module()
    compiled = torch.compile(net, fullgraph=True, backend="aot_eager")
    for twin in pickle.loads(pickle.dumps(net)), compiled, exported:
        torch.testing.assert_close(twin(images), net(images))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: CapsNet((28, 28), 10), r"image_shape must be \(channels, .* got \(28, 28\)"),
        (lambda: CapsNet((1, 28, 28), 0), "num_classes must be a positive integer; got 0"),
        (lambda: CapsNet((1, 28, 28), 2, capsule_dropout=1), "capsule_dropout .* got 1"),
        (
            lambda: CapsNet((3, 9, 9), 2, **SMALL)(torch.rand(2, 9, 9, 3)),
            r"images must have shape \[B, 3, 9, 9\]; got \[2, 9, 9, 3\]",
        ),
        (
            lambda: CapsNet((1, 9, 9), 2, **SMALL)(torch.ones(2, 1, 9, 9, dtype=torch.uint8)),
            "images must hold floats .* got torch.uint8",
        ),
        (
            lambda: CapsNet((1, 9, 9), 2, reconstruction=False).reconstruct(torch.ones(1, 1, 9, 9)),
            "no decoder",
        ),
    ],
)
def test_mistakes_name_the_argument_what_was_expected_and_what_came(call, message):
    with pytest.raises(ValueError, match=message):
        call()
