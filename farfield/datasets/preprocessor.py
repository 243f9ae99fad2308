"""All that happens between an image's file and a backbone."""

import heapq
import logging
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from farfield.core.errors import FarfieldError
from farfield.datasets import ranges
from farfield.datasets.decoding import Picture, opened, orientation_of
from farfield.datasets.ranges import Range
from farfield.datasets.raster import Raster, upright
from farfield.datasets.transparency import flattened

log = logging.getLogger(__name__)
CODE = [  # the files that decide an image's pixels
    Path(__file__).with_name(f"{name}.py")
    for name in ("decoding", "dicom", "preprocessor", "ranges", "raster", "tiff", "transparency")
]
SAMPLE = 100  # images of each domain that a preprocessor is fitted on
# Red, green and blue of Sentinel-2. For other images of as many bands, any three do as well.
_TRUE_COLOURS = {12: (3, 2, 1), 13: (3, 2, 1)}


class Scale(NamedTuple):
    """The values that become black and white in each band, for deep images of one bit depth."""

    ranges: tuple[Range, ...]
    ceiling: float | None = None  # A brighter image has another depth, and takes the next scale.


@dataclass(frozen=True)
class Preprocessor:
    """Gives an image as upright, opaque, 8-bit RGB: one such picture for each three bands.

    Without `scales`, each deep image is scaled by itself.
    """

    bands: int = 3  # 3 also takes grey images
    scales: tuple[Scale, ...] = ()
    takes_eight_bits: bool = True
    drops_bands: bool = False  # whether an image with more bands is read in part, or refused
    legacy: bool = False  # as in model formats 1 to 3: the first page, on white, by its extremes

    @classmethod
    def fit(
        cls, domains: Sequence[Sequence[Picture]], seed: int = 0, all_bands: bool = True
    ) -> "Preprocessor":
        """The preprocessor for these domains' images. Unless `all_bands`, it reads only three."""
        samples = [_sample(pictures, seed) for pictures in domains]
        return cls.for_bands(samples, seed, all_bands)._with_scales(samples)

    @classmethod
    def for_bands(
        cls, domains: Sequence[Sequence[Picture]], seed: int = 0, all_bands: bool = True
    ) -> "Preprocessor":
        """As `fit`, without scales. It takes the band count of three quarters of each domain."""
        counts = [Counter(map(_band_count, _readable(_sample(each, seed)))) for each in domains]
        found: Counter[int] = sum(counts, Counter())
        bands = max(found, key=found.__getitem__, default=3)
        if not all_bands or any(4 * each[bands] < 3 * each.total() for each in counts):
            bands = 3
        if drops_bands := bands == 3 and bool(set(found) - {3}):
            log.warning(
                "Some images have %d bands or pages, of which only the first page or three bands "
                "are used. `adapt` uses them all if all the images have equally many.",
                max(set(found) - {3}),
            )
        return cls(bands, drops_bands=drops_bands)

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> "Preprocessor":
        """The reverse of `dataclasses.asdict`, after a passage through JSON."""
        scales = stored.get("scales", ())
        scales = tuple(Scale(tuple(map(tuple, each)), ceiling) for each, ceiling in scales)
        return replace(cls(**stored), scales=scales)

    @property
    def groups(self) -> list[tuple[int, ...]]:
        """The bands of each RGB picture. The first is the one that people and SigLIP see."""
        first = _TRUE_COLOURS.get(self.bands, ())
        order = [*first, *(band for band in range(self.bands) if band not in first)]
        order += order[-1:] * (-self.bands % 3)
        return [tuple(order[start : start + 3]) for start in range(0, len(order), 3)]

    @property
    def stretches(self) -> bool:
        """Whether its pixels differ from those of images that are scaled by themselves."""
        return not all(ranges.is_whole_sensor(scale.ranges) for scale in self.scales)

    def read(self, picture: Picture, size: int | tuple[int, int], group: int = 0) -> np.ndarray:
        """uint8 (height, width, 3), resized without cropping. One number gives a square."""
        height, width = size if isinstance(size, tuple) else (size, size)
        with opened(picture, self.legacy) as stored:
            image, orientation = self._as_rgb(stored, picture, max(height, width), group)
            shape = (height, width) if orientation > 4 else (width, height)
            return _resized(image, shape, orientation)

    def preview(self, picture: Picture, longest: int) -> np.ndarray:
        """As `read`, but the image keeps its shape, and is only shrunk to fit."""
        with opened(picture, self.legacy) as stored:
            image, orientation = self._as_rgb(stored, picture, longest, 0)
            shrink = min(1, longest / max(image.size))
            width, height = (max(1, round(side * shrink)) for side in image.size)
            return _resized(image, (width, height), orientation)

    def original_size(self, picture: Picture) -> tuple[int, int]:
        """The upright image's height and width."""
        with opened(picture, self.legacy) as stored:
            if isinstance(stored, Raster):
                return stored.values.shape[:2]
            if stored.format == "TIFF":
                stored.load()  # Pillow turns a TIFF upright as it loads it.
            return stored.size if orientation_of(stored) > 4 else stored.size[::-1]

    def _as_rgb(
        self, stored: Image.Image | Raster, picture: Picture, size: int, group: int
    ) -> tuple[Image.Image, int]:
        """The picture before it is resized, and the orientation that is still to be undone."""
        if isinstance(stored, Raster):
            return flattened(self._in_eight_bits(stored, group), self.legacy), 1
        self._check_bands(1 if stored.mode == "L" else 3)
        self._check_eight_bits()
        if isinstance(picture, Path):  # A user's own Pillow image must stay as it is.
            stored.draft(None, (2 * size, 2 * size))
        stored.load()
        return flattened(stored, self.legacy), orientation_of(stored)

    def _in_eight_bits(self, raster: Raster, group: int) -> Image.Image:
        places = self.groups[group]
        numbers = [self._bands_of(raster)[place] for place in places]
        is_deep = raster.values.dtype != np.uint8
        if self.legacy:
            inverted_from = None if is_deep else raster.inverted_from
            raster = replace(raster, no_data=None, inverted_from=inverted_from)
        if not is_deep:
            self._check_eight_bits()
        if not is_deep and raster.no_data is None and raster.inverted_from is None:
            is_rgb = raster.bands == 3 and numbers == [0, 1, 2]  # A camera's frame needs no copy.
            pixels = raster.values if is_rgb else raster.values[..., numbers]
        else:
            bands = {number: raster.band(number) for number in set(numbers)}
            chosen = self._ranges(raster, list(bands.values()), places) if is_deep else None
            pairs = zip(numbers, chosen or [(0, 255)] * 3, strict=True)
            pixels = np.dstack([ranges.to_eight_bits(bands[n], *each) for n, each in pairs])
        return Image.fromarray(
            pixels if raster.alpha is None else np.dstack([pixels, raster.alpha])
        )

    def _bands_of(self, raster: Raster) -> Sequence[int]:
        """Which of the raster's bands stand for the preprocessor's."""
        if raster.bands == self.bands:
            return range(self.bands)
        if self.bands == 3 and raster.is_colour and raster.pages == 1:
            return 0, 1, 2
        if not (self.drops_bands or self.legacy):
            self._check_bands(raster.bands)
        return Preprocessor(max(1, raster.bands // raster.pages)).groups[0]

    def _check_bands(self, count: int) -> None:
        if count != self.bands and (count, self.bands) != (1, 3):
            wanted = "one grey or colour picture" if self.bands == 3 else self.bands
            raise FarfieldError(f"its bands or pages number {count}, and the model takes {wanted}")

    def _check_eight_bits(self) -> None:
        if not self.takes_eight_bits:
            raise self._other_units("it has 8 bits")

    def _other_units(self, found: str) -> FarfieldError:
        black, white = self.scales[0].ranges[0]
        return FarfieldError(
            f"{found}, and the model was fitted on deep images with values from {black:g} to "
            f"{white:g}: give it in the same bit depth and units"
        )

    def _ranges(
        self, raster: Raster, bands: list[np.ndarray], places: Sequence[int]
    ) -> list[Range]:
        is_float = raster.values.dtype.kind == "f"
        if all(np.isnan(band).all() for band in bands):
            if raster.no_data is None and len(self.groups) == 1:
                raise FarfieldError("no pixel is a finite number")
            return [(0, 1)] * 3
        if self.legacy:
            low, high = float(np.nanmin(bands)), float(np.nanmax(bands))
            return [ranges.own_range(low, high, is_float, legacy=True)] * 3
        low, high = ranges.extent(np.array([list(map(ranges.levels_of, bands))]))
        if self.scales:
            peak = _peak(self._levels(raster)) if len(self.scales) > 1 else high
            scale = next(s for s in self.scales if s.ceiling is None or peak <= s.ceiling)
            chosen = [scale.ranges[place] for place in places]
            black, white = min(each[0] for each in chosen), max(each[1] for each in chosen)
            too_large = high - low > 2 * (white - black) and np.nanmedian(bands) > white
            too_small = is_float and 0 <= low < high <= 1 and white - black > 200
            if not (too_large or too_small):
                return chosen
            if not ranges.is_whole_sensor(scale.ranges):
                raise self._other_units(f"its values run from {low:g} to {high:g}")
        return [ranges.own_range(low, high, is_float)] * 3

    def _levels(self, raster: Raster) -> np.ndarray:
        numbers = self._bands_of(raster)
        found = {number: ranges.levels_of(raster.band(number)) for number in set(numbers)}
        return np.array([found[number] for number in numbers])

    def _with_scales(self, samples: list[list[Picture]]) -> "Preprocessor":
        levels: dict[tuple[int, bool], list[np.ndarray]] = defaultdict(list)
        has_eight_bits, has_colours = False, self.bands in _TRUE_COLOURS
        for domain, sample in enumerate(samples):
            for image in _readable(sample):
                if not isinstance(image, Raster) or image.values.dtype == np.uint8:
                    has_eight_bits = True
                    continue
                with suppress(FarfieldError):  # Reading it will name its bands.
                    own = self._levels(image)
                    levels[domain, image.values.dtype.kind == "f"].append(own)
                    has_colours |= image.is_colour
        # Red, green and blue share a range, so that colours stay true.
        joint = list(self.groups[0]) if has_colours else []
        together = [joint if band in joint else [band] for band in range(self.bands)]
        scales = tuple(
            Scale(tuple(ranges.shared_range(*ranges.extent(part[:, b])) for b in together), ceiling)
            for part, ceiling in _by_bit_depth(list(map(np.array, levels.values())))
        )
        fitted = replace(self, scales=scales)
        return replace(fitted, takes_eight_bits=has_eight_bits or not fitted.stretches)


def _sample(pictures: Sequence[Picture], seed: int) -> list[Picture]:
    """Files are drawn by a hash of their names, so that a few more change the sample little."""

    def lot(place: int) -> int:
        name = picture.name if isinstance(picture := pictures[place], Path) else place
        return zlib.crc32(ascii((seed, name)).encode())

    return [pictures[place] for place in heapq.nsmallest(SAMPLE, range(len(pictures)), lot)]


def _readable(pictures: Sequence[Picture]) -> Iterator[Image.Image | Raster]:
    for picture in pictures:
        with suppress(FarfieldError), opened(picture) as image:
            yield image


def _band_count(image: Image.Image | Raster) -> int:
    return image.bands if isinstance(image, Raster) and image.bands > 1 else 3


def _peak(levels: np.ndarray) -> float:
    return ranges.extent(levels[None])[1]


def _by_bit_depth(parts: list[np.ndarray]) -> Iterator[tuple[np.ndarray, float | None]]:
    """Join the domains' levels, unless all of one's images are far too bright for another's sensor.

    Yields the joined levels, darkest first, each with the ceiling that parts it from the next.
    """
    joined: list[np.ndarray] = []
    for part in sorted(parts, key=lambda part: np.median(list(map(_peak, part)))):
        if joined:
            darker, peaks = list(map(_peak, joined)), list(map(_peak, part))
            ceiling = ranges.sensor_white(max(darker))
            if min(peaks) > ceiling and np.median(peaks) > 3 * max(darker) > 0:
                yield np.array(joined), ceiling
                joined = []
        joined += list(part)
    if joined:
        yield np.array(joined), None


def _resized(image: Image.Image, shape: tuple[int, int], orientation: int) -> np.ndarray:
    pixels = np.asarray(image.resize(shape, Image.Resampling.BICUBIC))
    return np.ascontiguousarray(upright(pixels, orientation))
