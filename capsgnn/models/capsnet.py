"""CapsNet: Sabour, Frosst and Hinton, "Dynamic Routing Between Capsules", NeurIPS 2017."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn

from capsgnn.layers.checks import check_not_negative, check_positive, check_shape
from capsgnn.layers.dense import DenseCapsules
from capsgnn.layers.dropout import CapsuleDropout, check_probability
from capsgnn.layers.losses import smoothed_cross_entropy
from capsgnn.layers.primary import PrimaryCapsules
from capsgnn.layers.routing import Routing, resolve_routing
from capsgnn.layers.squash import capsule_length
from capsgnn.models import paper_stem
from capsgnn.models.image_decoder import ImageDecoder, check_image_shape
from capsgnn.models.image_stem import ImageStem
from capsgnn.settings import IMAGE_PRESETS

RECONSTRUCTION_WEIGHT = 0.0005
LOGIT_SCALE = 10.0

# The root mean square of the first feature maps, which start at a fifth of an image's contrast.
# Were it larger, Adam's first steps on the primary capsules' many weights would saturate them.
FEATURE_SCALE = 0.06
STEM_SCALE = 0.7  # that of the compact stem's maps, which are normalised and then rectified
# Primary capsules start between 0.25 long, on a flat image, and 0.7.
PRIMARY_LENGTH = 0.4


class ImageCapsules(NamedTuple):
    """Every level of a `CapsNet`.

    Attributes:
        primary: `[B, I, primary_dim]`, ordered by row, column and type.
        classes: `[B, num_classes, class_dim]`.
        couplings: `[B, I, num_classes]`, if they were asked for.
    """

    primary: Tensor
    classes: Tensor
    couplings: Tensor | None


class CapsNet(nn.Module):
    """A convolution, primary capsules, class capsules and a decoder (Sabour et al. 2017).

    It takes float images `[B, C, H, W]` in 0..1. The defaults are the published network, and
    `CapsNet.compact` is a quicker and more accurate one. If a side is over 64, the decoder draws
    the image at a reduced size.

    Args:
        image_shape: Channels, height and width.
        num_classes: The number of class capsules.
        routing: A rule or its name.
        iterations: For a rule that is given by name and iterates.
        reconstruction: Whether there is a decoder, whose error is part of the loss.
        capsule_dropout: The probability of dropping a primary capsule in training.
        cross_entropy: The weight in the loss of a smoothed cross-entropy on the lengths. It does
            not apply to multi-label targets.
        stem: What comes before the primary capsules. `"paper"` is one 9x9 convolution: sides under
            17 pixels are padded with zeros, and if a side is over 64, convolutions of stride 2 come
            first, until the primary grid is at most 12x12. `"compact"` is an `ImageStem`.
        filters: The width of the stem.
        primary_types: The number of primary capsules at each position. `None` is two for each
            class and at most 16, since many votes for few classes saturate in the first steps.
        primary_dim: The size of a primary capsule.
        class_dim: The size of a class capsule.
        decoder_widths: Those of the decoder's hidden layers.

    Examples:
        >>> import torch
        >>> net = CapsNet(image_shape=(1, 28, 28), num_classes=10)
        >>> images, labels = torch.rand(2, 1, 28, 28), torch.tensor([3, 7])
        >>> net(images).shape
        torch.Size([2, 10])
        >>> net.loss(images, labels).backward()
    """

    def __init__(
        self,
        image_shape: Sequence[int],
        num_classes: int,
        *,
        routing: str | Routing = "dynamic",
        iterations: int = 3,
        reconstruction: bool = True,
        capsule_dropout: float = 0.0,
        cross_entropy: float = 0.0,
        stem: str = "paper",
        filters: int = 256,
        primary_types: int | None = 32,
        primary_dim: int = 8,
        class_dim: int = 16,
        decoder_widths: Sequence[int] = (512, 1024),
    ) -> None:
        super().__init__()
        check_positive(num_classes=num_classes, filters=filters, class_dim=class_dim)
        if primary_types is None:
            primary_types = min(2 * num_classes, 16)
        check_positive(primary_types=primary_types, primary_dim=primary_dim)
        check_probability("capsule_dropout", capsule_dropout)
        check_not_negative("cross_entropy", cross_entropy)
        if stem not in ("paper", "compact"):
            raise ValueError(f"stem must be 'paper' or 'compact'; got {stem!r}")
        self.image_shape, self.num_classes = check_image_shape(image_shape), num_classes
        self.cross_entropy = cross_entropy

        self.stem = ImageStem(self.image_shape, filters) if stem == "compact" else None
        strides, reduced = paper_stem.reduction(*self.image_shape[1:])
        if self.stem is None:
            self.reducers, self.conv = paper_stem.convolutions(image_shape[0], strides, filters)
            height, width = paper_stem.map_sides(reduced)
            kernel, stride = (paper_stem.KERNEL, paper_stem.KERNEL), 2
        else:
            filters, height, width = self.stem.out_shape
            kernel, stride = (min(height, 3), min(width, 3)), 1
        self.primary = PrimaryCapsules(
            filters, primary_types, primary_dim, kernel, stride,
            input_scale=FEATURE_SCALE, rectified=self.stem is None,
        )  # fmt: skip
        self.dropout = CapsuleDropout(capsule_dropout)
        self.classes = DenseCapsules(
            math.prod(self.primary.grid(height, width)) * primary_types,
            primary_dim,
            num_classes,
            class_dim,
            resolve_routing(routing, iterations),
            child_length=PRIMARY_LENGTH,
        )
        self.decoder = None
        if reconstruction:
            drawn = self.image_shape[0], *reduced
            self.decoder = ImageDecoder(num_classes, class_dim, drawn, decoder_widths)
        if self.stem is None:
            paper_stem.initialise(self.reducers, self.conv)

    @classmethod
    def compact(
        cls, image_shape: Sequence[int], num_classes: int, width: int = 32, **options: Any
    ) -> "CapsNet":
        """The preset `auto`'s network, in the spirit of Efficient-CapsNet (Mazzia et al. 2021).

        `width` is that of its `ImageStem`. Halving it more than halves the time of a step.

        >>> import torch
        >>> net = CapsNet.compact((1, 28, 28), 10, width=16, routing="self-attention")
        >>> net.capsules(torch.rand(2, 1, 28, 28)).primary.shape
        torch.Size([2, 64, 8])
        """
        options = {**IMAGE_PRESETS["auto"].model, "filters": width, **options}
        return cls(image_shape, num_classes, **options)

    @classmethod
    def cifar10(cls, **options: Any) -> "CapsNet":
        """The paper's CIFAR-10 network: 24x24 crops, 64 primary types and leaky routing."""
        published = {"primary_types": 64, "routing": "leaky"}
        return cls((3, 24, 24), 10, **{**published, **options})

    @classmethod
    def smallnorb(cls, **options: Any) -> "CapsNet":
        """The paper's smallNORB network, for 32x32 crops of images resized to 48x48.

        The two channels are the two cameras.
        """
        return cls((2, 32, 32), 5, **options)

    def forward(self, images: Tensor) -> Tensor:
        """The lengths of the class capsules, `[B, num_classes]`."""
        return capsule_length(self.capsules(images).classes)

    def capsules(self, images: Tensor, return_couplings: bool = False) -> ImageCapsules:
        """The capsules of both levels and, on request, the couplings between them."""
        primary = self.primary(self._features(images))
        routed = self.classes.route(self.dropout(primary), return_couplings=return_couplings)
        return ImageCapsules(primary, *routed)

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        """The routing rule's loss, any cross-entropy, and 0.0005 times the decoder's squared error.

        The cross-entropy makes the loss steeper, and the decoder's weight grows to keep its share.
        `labels` are class indices `[B]`, or multi-hot `[B, num_classes]` with NaN for missing.
        """
        classes = self.capsules(images).classes
        lengths = capsule_length(classes)
        loss, weight = self.classes.routing.loss(lengths, labels), RECONSTRUCTION_WEIGHT
        if self.cross_entropy and labels.dim() == 1 and labels.shape[0]:
            entropy = smoothed_cross_entropy(lengths, labels, LOGIT_SCALE)
            loss = loss.add(entropy, alpha=self.cross_entropy)
            # Or the capsules would keep too little of the image for the decoder to draw it.
            weight *= 1 + self.cross_entropy * LOGIT_SCALE
        if self.decoder is None:
            return loss
        return loss + weight * self.decoder.loss(classes, images, labels)

    def reconstruct(self, images: Tensor, labels: Tensor | None = None) -> Tensor:
        """The images as drawn from the capsules of `labels`, or else of the predicted classes."""
        if self.decoder is None:
            raise ValueError("this CapsNet has no decoder; build it with reconstruction=True")
        return self.decoder(self.capsules(images).classes, labels)

    def _features(self, images: Tensor) -> Tensor:
        check_shape("images", images, "B", *self.image_shape)
        if not images.is_floating_point():
            raise ValueError(f"images must hold floats in 0..1; got {images.dtype}: divide by 255")
        if self.stem is not None:
            return self.stem(images) * (FEATURE_SCALE / STEM_SCALE)
        return paper_stem.feature_maps(images, self.reducers, self.conv)
