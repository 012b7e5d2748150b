"""Bone compactness from the image of a cross-section. It needs the extra `images`, which brings scikit-image."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from phylocause.data.files import FilePath
from phylocause.graphs.errors import InputError, warn
from phylocause.graphs.files import Savable
from phylocause.graphs.limits import MOST_PIXELS, check_limit

type Image = FilePath | np.ndarray

# Shares of the contrast between bone and background, of the image's size, of its largest piece, and of the hull.
_THRESHOLD_STEPS, _WIDEST_CRACK, _LEAST_PIECE, _LEAST_SOLID = np.linspace(-0.2, 0.2, 9), 0.02, 0.1, 0.8


@dataclass(frozen=True, eq=False)
class Compactness(Savable):
    """The share of a section's area, cavities included, that is bone."""

    value: float
    threshold: float
    sensitivity: pd.Series  # the value at other thresholds, within the same outline
    bone: np.ndarray
    section: np.ndarray

    @property
    def relative_range(self) -> float:
        """Across the thresholds: the highest value less the lowest, over the mean."""
        return float(np.ptp(self.sensitivity) / self.sensitivity.mean())

    def __repr__(self) -> str:
        low, high = self.sensitivity.min(), self.sensitivity.max()
        return f"Compactness {self.value:.3f} at the threshold {self.threshold:g}; {low:.3f} to {high:.3f} at others"


def compactness(
    image: Image, *, threshold: float | None = None, cavities: Image | None = None, outline: Image | None = None
) -> Compactness:
    """Measure one section. Bone is whichever of light and dark the image's edge is not.

    Args:
        threshold: The grey level that parts bone from the rest; by default, Otsu's.
        cavities: A mask of what is not bone however it looks, such as matrix in the marrow cavity.
        outline: A mask of the whole section. By default, all that bone encloses once thin cracks are bridged.
    """
    from scipy import ndimage

    try:
        from skimage import filters, morphology
    except ImportError:
        raise InputError("Images need scikit-image. Install it with: pip install 'phylocause[images]'") from None
    grey = _grey(image)
    level = float(np.mean(_levels(grey, filters.threshold_otsu(grey)))) if threshold is None else threshold
    if not grey.min() <= level < grey.max():
        raise InputError(
            f"The threshold {level:g} leaves one shade: the image runs from {grey.min():g} to {grey.max():g}."
        )
    sign, (dark, light) = -1 if _is_edge_light(grey > level) else 1, _levels(grey, level)
    is_bone = (grey > level) == (sign > 0)
    if outline is None:
        reach = max(_WIDEST_CRACK * np.sqrt(is_bone.sum()), 1)
        bridged = morphology.isotropic_closing(np.pad(is_bone, margin := int(reach) + 2), reach)
        pieces = ndimage.label(ndimage.binary_fill_holes(bridged)[margin:-margin, margin:-margin])[0]
        sizes = np.bincount(pieces.ravel())[1:]
        section = np.isin(pieces, 1 + np.flatnonzero(sizes >= _LEAST_PIECE * sizes.max()))
        if section.sum() < _LEAST_SOLID * _hull_area(section):
            raise InputError(
                "The section is broken or far from round, so its edge is unclear. Give a mask as `outline`."
            )
    else:
        section = _mask(outline, grey.shape)
    allowed = section if cavities is None else section & ~_mask(cavities, grey.shape)
    if section[[0, -1]].mean() + section[:, [0, -1]].mean() > 0.5:
        warn("The section runs off the image, so its outline may be cut. Use an image with a margin.")
    levels = level + _THRESHOLD_STEPS * (light - dark)
    shares = [((grey[allowed] > own) == (sign > 0)).sum() / section.sum() for own in levels]
    sensitivity = pd.Series(shares, pd.Index(levels, name="threshold"), name="compactness")
    return Compactness(float((is_bone & allowed).sum() / section.sum()), level, sensitivity, is_bone & allowed, section)


def _hull_area(mask: np.ndarray) -> float:
    """From the corners of each row's first and last pixel, since filling the hull in takes most of the time."""
    from scipy.spatial import ConvexHull

    rows = np.flatnonzero(mask.any(axis=1))
    ends = mask[rows].argmax(axis=1), mask.shape[1] - mask[rows, ::-1].argmax(axis=1)
    return ConvexHull(np.vstack([np.column_stack([rows + down, end]) for down in (0, 1) for end in ends])).volume


def _levels(grey: np.ndarray, level: float) -> tuple[float, float]:
    return grey[grey <= level].mean(), grey[grey > level].mean()


def _is_edge_light(is_light: np.ndarray) -> bool:
    return bool(is_light[[0, -1]].mean() + is_light[:, [0, -1]].mean() > 1)


def _read_image(path: Path) -> np.ndarray:
    """Its size is read first, since a small file can unpack to any."""
    from imageio.v3 import improps
    from PIL.Image import DecompressionBombError
    from skimage import io
    from tifffile import TiffFile

    try:
        if path.suffix.lower() in (".tif", ".tiff"):
            with TiffFile(path) as file:
                count = file.series[0].size // file.series[0].keyframe.samplesperpixel
        else:
            count = math.prod(improps(path).shape[:2])
        pixels = io.imread(path) if count <= MOST_PIXELS else None
    except DecompressionBombError:  # Pillow's own limit is just above ours
        count = MOST_PIXELS + 1
    except (OSError, ValueError, SyntaxError, IndexError):
        raise InputError(f"Cannot read the image '{path}'. Check the name, and use PNG, TIFF or JPEG.") from None
    check_limit(count, MOST_PIXELS, f"'{path.name}'", "pixels", "Save one slice, cropped or scaled down.")
    return np.asarray(pixels)


def _grey(image: Image) -> np.ndarray:
    pixels = np.asarray(image if isinstance(image, np.ndarray) else _read_image(Path(image).expanduser()), float)
    if pixels.ndim == 3 and pixels.shape[2] <= 4:
        has_alpha = pixels.shape[2] % 2 == 0
        shade, is_clear = pixels[:, :, : pixels.shape[2] - has_alpha].mean(axis=2), (pixels[:, :, -1] == 0) & has_alpha
        # What is transparent is background, and so takes the shade that most of the rest is far from.
        pixels = np.where(is_clear, 0.0 if np.median(shade[~is_clear]) > pixels.max() / 2 else pixels.max(), shade)
    if pixels.ndim != 2 or not np.isfinite(pixels).all() or not np.ptp(pixels):
        raise InputError("An image must be one slice, with more than one shade. Choose one slice from a stack.")
    return pixels


def _mask(image: Image, shape: tuple[int, ...]) -> np.ndarray:
    """True marks a boolean array. In an image, the mark is the shade that its edge is not."""
    if not (isinstance(image, np.ndarray) and image.dtype == bool):
        grey = _grey(image)
        image = (is_light := grey > (grey.min() + grey.max()) / 2) != _is_edge_light(is_light)
    if image.shape != shape:
        raise InputError(f"The mask has {image.shape} pixels, and the image {shape}. Draw it on the same canvas.")
    return image
