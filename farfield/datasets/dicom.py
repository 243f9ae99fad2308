"""DICOM files, in the units of their modality."""

from pathlib import Path

import numpy as np

from farfield.core.errors import FarfieldError
from farfield.datasets.raster import Raster, check_size


def read_dicom(path: Path) -> Raster:
    """Frames become pages. A viewer's window is not applied, since it differs between files."""
    try:
        from pydicom import dcmread, pixels
    except ImportError as error:
        raise FarfieldError("a DICOM file, which needs the `dicom` extra") from error
    header = dcmread(path, stop_before_pixels=True)
    if "Rows" not in header:
        raise FarfieldError("a DICOM file that holds no image")
    frames, samples = int(header.get("NumberOfFrames") or 1), header.SamplesPerPixel
    check_size(header.Rows, header.Columns, frames * samples)
    values = stored = pixels.pixel_array(path)
    is_grey = header.PhotometricInterpretation.startswith("MONOCHROME")
    if header.PhotometricInterpretation == "PALETTE COLOR":
        values = pixels.apply_color_lut(stored, header)[..., :3]
    elif is_grey:
        # An enhanced file keeps its rescale in a group that all its frames share.
        shared = header.get("SharedFunctionalGroupsSequence", [{}])[0]
        rescale = shared.get("PixelValueTransformationSequence", [header])[0]
        rescaled = pixels.apply_modality_lut(stored, rescale)
        values = stored if np.array_equal(rescaled, stored) else rescaled
        if "PixelPaddingValue" in header and values.dtype != np.uint8:
            values = np.where(stored == header.PixelPaddingValue, np.nan, values)
    values = np.dstack(list(values.reshape(frames, header.Rows, header.Columns, -1)))
    white = -1 if header.get("PixelRepresentation") else 2 ** header.get("BitsStored", 1) - 1
    inverted_from = white if header.PhotometricInterpretation == "MONOCHROME1" else None
    return Raster(values, not is_grey, frames, inverted_from=inverted_from)
