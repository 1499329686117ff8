"""Cuts an Arrow array loose from its parent, whose whole buffers it holds."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any, TypeAlias

# The dictionaries met so far, by their place in memory: each as it was, and trimmed.
Dictionaries: TypeAlias = dict[tuple[int, ...], tuple[Any, Any]]

_WIDEST_ROW = 17  # Of a nested array's own buffers: an offset, a size and a bit.


def types_within(kind: Any) -> Iterator[Any]:
    arrow = sys.modules["pyarrow"]
    yield kind
    if isinstance(kind, arrow.BaseExtensionType):
        yield from types_within(kind.storage_type)
    elif isinstance(kind, arrow.DictionaryType):
        yield from types_within(kind.value_type)
    else:
        for index in range(kind.num_fields):
            yield from types_within(kind.field(index).type)


def _is_string_view(kind: Any) -> bool:
    types = sys.modules["pyarrow"].types
    return bool(types.is_string_view(kind) or types.is_binary_view(kind))


def has_scattered_parts(kind: Any) -> bool:
    """Whether its rows may point anywhere in their buffers, so that no range bounds a slice."""
    arrow = sys.modules["pyarrow"]
    scattered = (arrow.ListViewType, arrow.LargeListViewType, arrow.DenseUnionType)
    return any(isinstance(one, scattered) or _is_string_view(one) for one in types_within(kind))


def _is_wasteful(held: int, used: int) -> bool:
    return held > used + used // 16 + 256


def trimmed(array: Any, dictionaries: Dictionaries) -> Any:
    """An equal array whose buffers hold little else: this one, if they do already."""
    arrow = sys.modules["pyarrow"]
    if not array.is_cpu or not _is_wasteful(held := array.get_total_buffer_size(), 0):
        return array
    kind = array.type
    try:
        if isinstance(kind, arrow.BaseExtensionType):
            return kind.wrap_array(trimmed(array.storage, dictionaries))
        if _is_string_view(kind):
            return _trimmed_strings(array, held)
        if isinstance(kind, arrow.DictionaryType):
            indices = trimmed(array.indices, dictionaries)
            words = _trimmed_once(array.dictionary, dictionaries)
            return array.from_arrays(indices, words, ordered=kind.ordered, safe=False)
        if not has_scattered_parts(kind):
            return arrow.concat_arrays([array]) if _is_wasteful(held, array.nbytes) else array
        return _trimmed_nest(array, held, dictionaries)
    except (arrow.ArrowInvalid, arrow.ArrowNotImplementedError, arrow.ArrowCapacityError):
        return array  # Only larger than it need be.


def _trimmed_once(dictionary: Any, dictionaries: Dictionaries) -> Any:
    """Chunks that had one dictionary must still have one, or each would store its own."""
    addresses = (buffer.address for buffer in dictionary.buffers() if buffer is not None)
    key = (dictionary.offset, len(dictionary), *addresses)
    original, result = dictionaries.get(key, (None, None))
    if original is result or not original.equals(dictionary):
        result = trimmed(dictionary, dictionaries)
        dictionaries[key] = dictionary, result
    return result


def _trimmed_strings(array: Any, held: int) -> Any:
    arrow, numpy = sys.modules["pyarrow"], sys.modules.get("numpy")
    # A view is four words, of which the first is its string's length.
    first, count = array.offset, len(array)
    lengths = memoryview(array.buffers()[1])[16 * first : 16 * (first + count)].cast("I")[::4]
    text = int(numpy.asarray(lengths).sum()) if numpy else sum(lengths)
    if not _is_wasteful(held, 16 * count + text):
        return array
    packed = arrow.large_string() if array.type == arrow.string_view() else arrow.large_binary()
    return arrow.concat_arrays([array]).cast(packed).cast(array.type)


def _trimmed_nest(array: Any, held: int, dictionaries: Dictionaries) -> Any:
    """First drops the children's rows that no row here uses, and then trims the children."""
    import pyarrow as arrow
    import pyarrow.compute as compute

    kind = array.type
    if isinstance(kind, arrow.ListViewType | arrow.LargeListViewType):
        sizes = array.value_lengths().fill_null(0)
        if compute.sum(sizes, min_count=0).as_py() < len(array.values):
            offsets = compute.subtract(compute.cumulative_sum(sizes), sizes)
            array = array.from_arrays(offsets, sizes, array.flatten(), kind, mask=array.is_null())
    # `nbytes` alone can mislead, as it counts twice what two children share.
    own = sum(buffer.size for buffer in array.buffers()[: kind.num_buffers] if buffer is not None)
    if array.offset or held > array.nbytes or _is_wasteful(own, _WIDEST_ROW * len(array)):
        array = arrow.concat_arrays([array])

    if isinstance(kind, arrow.RunEndEncodedType):
        return array.from_arrays(array.run_ends, trimmed(array.values, dictionaries), kind)
    buffers = array.buffers()[: kind.num_buffers]
    if isinstance(kind, arrow.DenseUnionType):
        buffers[2], children = _used_by_dense_union(array)
    elif isinstance(kind, arrow.StructType | arrow.UnionType):
        children = [array.field(index) for index in range(kind.num_fields)]
    else:
        children = [array.values]
    children = [trimmed(child, dictionaries) for child in children]
    return arrow.Array.from_buffers(kind, len(array), buffers, children=children)


def _used_by_dense_union(array: Any) -> tuple[Any, list[Any]]:
    """New offsets, and the range of each child that they point into."""
    import pyarrow.compute as compute

    offsets, children = array.offsets, []
    for index, code in enumerate(array.type.type_codes):
        rows = compute.equal(array.type_codes, code)
        low, high = compute.min_max(offsets.filter(rows)).values()
        if not low.is_valid:
            children.append(array.field(index).slice(0, 0))
            continue
        children.append(array.field(index)[low.as_py() : high.as_py() + 1])
        offsets = compute.if_else(rows, compute.subtract(offsets, low), offsets)
    return offsets.buffers()[1], children
