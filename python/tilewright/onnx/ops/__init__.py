"""The ops, by family. Importing a family puts it in the table."""

from . import (  # noqa: F401
    activations,
    control,
    convolution,
    elementwise,
    indexing,
    linear,
    normalization,
    pooling,
    quantization,
    random,
    recurrent,
    reductions,
    resize,
    sampling,
    sequences,
    shapes,
    spectra,
)
