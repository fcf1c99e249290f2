"""Names for the first parameter of a numba-dpex kernel, to write in a signature as `ref(jitwarm.sycl:Item1)`."""

from numba_dpex.core.types.kernel_api.index_space_ids import ItemType, NdItemType

Item1, Item2, Item3 = map(ItemType, (1, 2, 3))
NdItem1, NdItem2, NdItem3 = map(NdItemType, (1, 2, 3))
