"""Sums of products that come from a table: the results of the user's own multiplier."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridfold.arch.formats import INTEGER_BITS
from gridfold.arch.shell import Flow
from gridfold.golden.reference import reference
from gridfold.workload.shapes import Conv, Shape

# A table's rows and columns are these operands, in this order, so that a negative one indexes itself.
OPERANDS = np.fft.ifftshift(np.arange(-(2 ** (INTEGER_BITS - 1)), 2 ** (INTEGER_BITS - 1)))


def table_sums(
    shape: Shape, a: NDArray[Any], b: NDArray[Any], products: NDArray[np.int32], flow: Flow | None
) -> NDArray[np.int64]:
    """Like `reference`. `products` is by input and then weight, which trade places when inputs stay."""
    by_left = products.T if (flow == "is") != isinstance(shape, Conv) else products
    return reference(shape, a, b, partial(_matmul, np.ascontiguousarray(by_left).ravel()))


def _matmul(products: NDArray[np.int32], left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
    width = len(OPERANDS)
    rows, columns = left.astype(np.intp) % width * width, right.astype(np.intp) % width
    terms = (products.take(rows[..., :, k, None] + columns[..., None, k, :]) for k in range(rows.shape[-1]))
    return sum(terms, np.zeros((), np.int64))
