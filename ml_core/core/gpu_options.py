"""The switch for GPU code paths that are off by default."""

import os
from enum import StrEnum

from ml_core.errors import UserError

GPU_OPTIONS_VARIABLE = "VOKENLAB_GPU_OPTIONS"


class GpuOption(StrEnum):
    JPEG_DECODING = "jpeg-decoding"
    CONCURRENT_FINE_TUNING = "concurrent-fine-tuning"


def read_gpu_options() -> set[GpuOption]:
    """Return the options that GPU_OPTIONS_VARIABLE names, with spaces between them.

    Raises:
        UserError: It names an unknown option.
    """
    options = set()
    for name in os.environ.get(GPU_OPTIONS_VARIABLE, "").split():
        try:
            options.add(GpuOption(name))
        except ValueError:
            raise UserError(
                f"{GPU_OPTIONS_VARIABLE} contains {name!r}. The options are "
                f"{' and '.join(GpuOption)}, with spaces between them."
            ) from None
    return options
