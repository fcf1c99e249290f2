"""Names for numba-dpex's types, to write in a signature as `ref(jitwarm.sycl:Item1)`. The digit counts dimensions."""

from typing import NamedTuple

from numba_dpex.core.types import NdRangeType, RangeType
from numba_dpex.core.types.kernel_api.index_space_ids import ItemType, NdItemType

# A kernel's first parameter.
Item1, Item2, Item3 = map(ItemType, (1, 2, 3))
NdItem1, NdItem2, NdItem3 = map(NdItemType, (1, 2, 3))

# The argument of `call_kernel` that follows the kernel.
Range1, Range2, Range3 = map(RangeType, (1, 2, 3))
NdRange1, NdRange2, NdRange3 = map(NdRangeType, (1, 2, 3))


class Shared(NamedTuple):
    """A dpnp array with `usm_type="shared"`: `ref(jitwarm.sycl:Shared, float32[::1])`."""

    array: object


class Host(NamedTuple):
    """A dpnp array with `usm_type="host"`."""

    array: object


class Local(NamedTuple):
    """A `LocalAccessor`, by the array type that has its dtype and dimensions."""

    array: object
