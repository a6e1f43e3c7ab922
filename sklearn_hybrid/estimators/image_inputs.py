"""Checks of images and of their label images."""

from typing import Any

import numpy as np

from ..kernels.compiler import Array, frozen
from ..kernels.grid import grid_links
from ..kernels.lattice_scores import PixelGrid
from ..objectives.lattice import LARGEST_FEATURE

_ONE_IMAGE = "To pass one image, put it in a list."


def _as_list(images: Any, name: str) -> list[Any]:
    if isinstance(images, str | bytes | dict) or not np.iterable(images):
        raise ValueError(f"{name} must be a list or array of images; got {type(images).__name__}.")
    return list(images)


def _as_array(image: Any, name: str) -> Array:
    if np.ma.is_masked(image):
        raise ValueError(f"{name} has masked pixels. Fill them in, or crop the image.")
    try:
        return np.asarray(image)
    except ValueError:
        raise ValueError(f"{name} is not rectangular: its rows differ in length.") from None


def _check_image(image: Any, name: str) -> PixelGrid:
    image = _as_array(image, name)
    if image.ndim not in (2, 3) or not image.size:
        raise ValueError(
            f"{name} must have a non-empty shape (height, width, n_features) or (height, width); "
            f"got {image.shape}. {_ONE_IMAGE}"
        )
    if image.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers; got dtype {image.dtype}.")
    if image.dtype.kind == "f":
        size = max(-float(image.min()), float(image.max()))
        if not size <= LARGEST_FEATURE:
            cause = "NaN" if np.isnan(size) else f"infinity or a value beyond ±{LARGEST_FEATURE}"
            raise ValueError(f"{name} contains {cause}.")
    # The smallest of the three compiled types that holds every value.
    dtype = next((t for t in (np.uint8, np.float32) if np.can_cast(image.dtype, t)), np.float64)
    height, width = image.shape[:2]
    pixels = frozen(image, dtype).reshape(height * width, -1)
    return PixelGrid(pixels, grid_links(height, width), width)


def check_images(X: Any, n_features: int | None = None) -> list[PixelGrid]:
    """Return the images, which all have `n_features`; by default as many as the first."""
    if isinstance(X, np.ndarray) and X.ndim == 3 and X.shape[2] == 1:
        raise ValueError(
            f"X has shape {X.shape}, which may be one image or images one pixel wide. {_ONE_IMAGE}"
        )
    grids = [_check_image(image, f"X[{i}]") for i, image in enumerate(_as_list(X, "X"))]
    for i, grid in enumerate(grids):
        n_features = n_features or grid.pixels.shape[1]
        if grid.pixels.shape[1] != n_features:
            raise ValueError(
                f"X[{i}] has {grid.pixels.shape[1]} features a pixel, but {n_features} are "
                f"expected. Images have shape (height, width, n_features). {_ONE_IMAGE}"
            )
    return grids


def image_shape(grid: PixelGrid) -> tuple[int, int]:
    """Return the height and the width."""
    return len(grid.links) // grid.width, grid.width


def check_label_images(y: Any, grids: list[PixelGrid]) -> list[Array]:
    """Return the labels of each image, flattened."""
    images = [_as_array(image, f"y[{i}]") for i, image in enumerate(_as_list(y, "y"))]
    if len(images) != len(grids):
        raise ValueError(f"X has {len(grids)} images, but y has {len(images)}.")
    if not images:
        raise ValueError("X and y hold no images.")
    for i, (image, grid) in enumerate(zip(images, grids, strict=True)):
        if image.shape != image_shape(grid):
            raise ValueError(
                f"y[{i}] has shape {image.shape}, but X[{i}] has {image_shape(grid)} pixels. "
                + (_ONE_IMAGE if image.ndim == 1 else "y holds one label a pixel.")
            )
        if image.dtype.kind in "fO" and (image != image).any():
            raise ValueError(f"y[{i}] contains NaN.")
    if len({image.dtype.kind in "US" for image in images if image.dtype.kind != "O"}) > 1:
        raise ValueError("y mixes text and numbers as labels.")
    return [image.ravel() for image in images]
