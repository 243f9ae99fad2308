"""Batched augmentation. Each function is pure: images and one row of uniform draws an image.

With the randomness outside, a step repeats exactly, ranks share a batch, and torch.compile can
fuse the whole function.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from farfield.core.settings import Augmentation
from farfield.networks.devices import as_input

DRAWS = 20  # uniform numbers that one view of one image may use
_KNOTS = 4  # a side of the grid whose points bend an image
BENT_DRAWS = DRAWS + 2 * _KNOTS**2
_STRONG_OPERATIONS = 13


def _signed(draws: Tensor) -> Tensor:
    return 2 * draws - 1


def _per_image(values: Tensor) -> Tensor:
    return values.view(-1, 1, 1, 1)


def _grey(images: Tensor) -> Tensor:
    return 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]


def warp(images: Tensor, matrix: list[Tensor], bends: Tensor | None = None) -> Tensor:
    """Sample each image through its own affine map: the six entries of a 2 x 3 matrix.

    `bends` (n, 2, knots, knots) are further shifts along x and y, interpolated between the knots.
    """
    side = images.shape[-1]
    axis = (2 * torch.arange(side, device=images.device, dtype=images.dtype) + 1) / side - 1
    y, x = torch.meshgrid(axis, axis, indexing="ij")
    # Both kinds of shift are sums of fixed fields, so one matrix product gives all the grids.
    fields, weights = torch.stack([x, y, torch.ones_like(x)]), torch.stack(matrix, 1).view(-1, 3)
    if bends is not None:
        knots = torch.linspace(-1, 1, _KNOTS, device=images.device)
        shares = (1 - (axis - knots[:, None]).abs() * ((_KNOTS - 1) / 2)).clamp_min(0)
        fields = torch.cat([fields, (shares[:, None, :, None] * shares[:, None]).flatten(0, 1)])
        weights = torch.cat([weights, bends.reshape(-1, _KNOTS**2)], dim=1)
    grid = (weights.to(images.dtype) @ fields.flatten(1)).view(-1, 2, side, side).movedim(1, 3)
    if images.is_mps:  # which has no border padding
        return F.grid_sample(images, grid.clamp(1 / side - 1, 1 - 1 / side), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def crop(
    images: Tensor, draws: Tensor, settings: Augmentation, bends: Tensor | None = None
) -> Tensor:
    """A random resized crop, turned and mirrored. Uses draws 0 to 5."""
    area = settings.crop + (1 - settings.crop) * draws[:, 0]
    aspect = (_signed(draws[:, 1]) * math.log(4 / 3)).exp()
    width, height = (area * aspect).sqrt().clamp(max=1), (area / aspect).sqrt().clamp(max=1)
    x, y = _signed(draws[:, 2]) * (1 - width), _signed(draws[:, 3]) * (1 - height)
    angle = _signed(draws[:, 4]) * math.radians(settings.rotation)
    if settings.flip:
        width = torch.where(draws[:, 5] < 0.5, -width, width)
    cos, sin = angle.cos(), angle.sin()
    return warp(images, [width * cos, -height * sin, x, width * sin, height * cos, y], bends)


def recolour(
    images: Tensor, brightness: Tensor, contrast: Tensor, saturation: Tensor, hue: Tensor
) -> Tensor:
    """Scale brightness, contrast and saturation, and turn the hue (in turns) about the grey axis.

    All four are linear, so they fold into one 3 x 3 matrix an image and one pass over the pixels.
    """
    eye = torch.eye(3, device=images.device)
    to_grey = _grey(eye.view(3, 3, 1, 1)).view(1, 1, 3)
    cross = (eye.roll(1, 0) - eye.roll(1, 1)) / math.sqrt(3)
    angle = (2 * math.pi * hue).view(-1, 1, 1)
    turn = angle.cos() * eye + angle.sin() * cross + (1 - angle.cos()) / 3
    fade = to_grey + saturation.view(-1, 1, 1) * (eye - to_grey)
    matrix = (brightness * contrast).view(-1, 1, 1) * (turn @ fade)
    mean = _grey(images.mean((2, 3), keepdim=True)).view(-1, 1, 1)
    offset = (brightness * (1 - contrast)).view(-1, 1, 1) * mean
    return torch.baddbmm(offset, matrix, images.flatten(2)).clamp_(0, 1).view(images.shape)


def blur(images: Tensor, sigma: Tensor, radius: int) -> Tensor:
    """A Gaussian blur with each image's own sigma."""
    taps = torch.arange(-radius, radius + 1, device=images.device)
    weights = (-0.5 * (taps / sigma[:, None]) ** 2).softmax(1)
    side = images.shape[-1]
    if side <= 64:  # Two small matrix products cost less than a pass for each tap.
        axis = torch.arange(side, device=images.device)
        sources = ((axis + taps[:, None]).clamp(0, side - 1)[..., None] == axis).to(images.dtype)
        band = (weights.to(images.dtype) @ sources.flatten(1)).view(-1, side, side)
        along_rows = images.reshape(len(images), -1, side) @ band.mT
        return band[:, None] @ along_rows.view(images.shape)
    padded = F.pad(images, (radius,) * 4, mode="replicate")
    for along in (2, 3):
        total = _per_image(weights[:, 0]) * padded.narrow(along, 0, side)
        for tap in range(1, 2 * radius + 1):
            total = total + _per_image(weights[:, tap]) * padded.narrow(along, tap, side)
        padded = total
    return padded


def weak_view(batch: Tensor, draws: Tensor, settings: Augmentation) -> Tensor:
    """Geometry alone."""
    return crop(as_input(batch), draws, settings)


def contrastive_view(batch: Tensor, draws: Tensor, settings: Augmentation) -> Tensor:
    """MoCo v2's steps: crop and flip, colour jitter four times in five, grey, blur."""
    return _repaint(weak_view(batch, draws, settings), draws, settings)


def bent_view(
    batch: Tensor, draws: Tensor, settings: Augmentation, bend: float, soften: float = 0
) -> Tensor:
    """`contrastive_view` with an elastic warp of up to `bend` half sides. Takes `BENT_DRAWS`.

    Two views in three are blurred, by up to `soften` px: edges depend on a domain's sharpness.
    """
    bends = bend * _signed(draws[:, DRAWS:]).unflatten(1, (2, _KNOTS, _KNOTS))
    images = _repaint(crop(as_input(batch), draws, settings, bends), draws, settings)
    if not soften:
        return images
    sigma = soften * (1.5 * draws[:, 14] - 0.5)
    return blur(images, sigma.clamp_min(1e-3), math.ceil(2 * soften))


def _repaint(images: Tensor, draws: Tensor, settings: Augmentation) -> Tensor:
    jitter = _signed(draws[:, 6:10]) * (draws[:, 10:11] < 0.8)
    brightness, contrast, saturation = (1 + settings.jitter * jitter[:, :3]).unbind(1)
    saturation = saturation * (draws[:, 11] >= settings.grey)
    images = recolour(images, brightness, contrast, saturation, settings.hue * jitter[:, 3])
    if not settings.blur:
        return images
    widest = 2 * images.shape[-1] / 224
    sigma = torch.where(draws[:, 12] < settings.blur, widest * (0.05 + 0.95 * draws[:, 13]), 1e-3)
    return blur(images, sigma, math.ceil(3 * widest))


def strong_view(batch: Tensor, draws: Tensor, settings: Augmentation) -> Tensor:
    """A crop, two of thirteen operations as in RandAugment, and a cutout."""
    operations = torch.arange(_STRONG_OPERATIONS, device=draws.device)
    chosen = (draws[:, 6:8, None] * _STRONG_OPERATIONS).long() == operations
    # An operation that was not chosen gets strength 0, at which it changes nothing.
    strengths = (chosen * _signed(draws[:, 8:10, None])).sum(1).clamp(-1, 1)
    turn, shear_x, shear_y, x, y, light, contrast, colour = strengths[:, :8].unbind(1)
    sharpen, solarize, posterize, stretch, invert = strengths[:, 8:].unbind(1)
    cos, sin = (0.5 * turn).cos(), (0.5 * turn).sin()
    matrix = [cos, 0.3 * shear_x - sin, 0.4 * x, sin + 0.3 * shear_y, cos, 0.4 * y]
    images = warp(weak_view(batch, draws, settings), matrix)
    images = recolour(images, 1 + 0.8 * light, 1 + 0.8 * contrast, 1 + colour, 0.5 * colour)
    smooth = blur(images, torch.ones_like(sharpen), 1)
    images = (images + _per_image(sharpen) * (images - smooth)).clamp(0, 1)
    threshold = torch.where(invert != 0, -1, 1 - solarize.abs())
    images = torch.where(images > _per_image(threshold), 1 - images, images)
    levels = _per_image(2 ** (8 - 6 * posterize.abs()) - 1)
    images = ((images * levels).round() / levels).clamp(max=1)
    low, high = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
    stretched = (images - low) / (high - low).clamp_min(0.05)
    return cutout(torch.lerp(images, stretched, _per_image(stretch.abs())), draws[:, 10:13])


def cutout(images: Tensor, draws: Tensor) -> Tensor:
    """Grey out a square of up to 40% of the side."""
    axis = torch.linspace(0, 1, images.shape[-1], device=images.device)
    near = (axis - draws[:, :2, None]).abs() < 0.2 * draws[:, 2, None, None]
    return images.masked_fill(near[:, None, 0, :, None] & near[:, None, 1, None, :], 0.5)


def drop_features(features: Tensor, draws: Tensor, share: float) -> Tensor:
    """The view of a frozen backbone's features, whose images are no longer at hand."""
    return features * (draws >= share) / (1 - share)
