"""Cuts an Arrow array loose from its parent, whose whole buffers it holds."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from spillway._libraries import is_a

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


def has_views() -> bool:
    """They came with pyarrow 16."""
    import pyarrow

    return hasattr(pyarrow, "string_view")


def _is_string_view(kind: Any) -> bool:
    types = sys.modules["pyarrow"].types
    return has_views() and bool(types.is_string_view(kind) or types.is_binary_view(kind))


def _is_list_view(kind: Any) -> bool:
    return is_a(kind, "pyarrow", "ListViewType") or is_a(kind, "pyarrow", "LargeListViewType")


def has_scattered_parts(kinds: Iterable[Any]) -> bool:
    """Whether rows may point anywhere in their buffers, so that no range bounds a slice."""
    union = sys.modules["pyarrow"].DenseUnionType
    return any(
        isinstance(one, union) or _is_string_view(one) or _is_list_view(one) for one in kinds
    )


def _is_wasteful(held: int, used: int) -> bool:
    return held > used + used // 16 + 256


def trimmed(array: Any, dictionaries: Dictionaries) -> Any:
    """An equal array whose buffers hold little else: this one, if they do already."""
    arrow = sys.modules["pyarrow"]
    if not getattr(array, "is_cpu", True):
        return array
    if not _is_wasteful(held := array.get_total_buffer_size(), 0):
        return array
    try:
        result = _trimmed_by_kind(array, held, dictionaries)
        if result is array or not _has(array.type, "RunEndEncodedType"):
            return result
        # Arrow silently changes some dictionaries that it copies out of runs.
        result.validate()
        return result if result.equals(array) else array
    except arrow.ArrowException:
        return array  # Only larger than it need be.


def _trimmed_by_kind(array: Any, held: int, dictionaries: Dictionaries) -> Any:
    arrow, kind = sys.modules["pyarrow"], array.type
    if isinstance(kind, arrow.BaseExtensionType):
        return kind.wrap_array(trimmed(array.storage, dictionaries))
    if _is_string_view(kind):
        return _trimmed_strings(array, held)
    if isinstance(kind, arrow.DictionaryType):
        indices = trimmed(array.indices, dictionaries)
        words = _trimmed_once(array.dictionary, dictionaries)
        return array.from_arrays(indices, words, ordered=kind.ordered, safe=False)
    if not has_scattered_parts(types_within(kind)):
        return arrow.concat_arrays([array]) if _is_wasteful(held, _used_by(array)) else array
    return _trimmed_nest(array, held, dictionaries)


def _has(kind: Any, *classes: str) -> bool:
    return any(is_a(one, "pyarrow", name) for one in types_within(kind) for name in classes)


def _used_by(array: Any) -> int:
    try:
        return int(array.nbytes)
    except sys.modules["pyarrow"].ArrowTypeError:
        return 0  # An older pyarrow cannot measure views.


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
    try:
        result = arrow.concat_arrays([array]).cast(packed).cast(array.type)
    except arrow.ArrowNotImplementedError:  # Before pyarrow 18.
        return arrow.array(array.to_pylist(), array.type)
    validity, views, *texts = result.buffers()
    if any(text is None for text in texts):  # All are inline, and an export would crash on that.
        return arrow.Array.from_buffers(array.type, count, [validity, views])
    return result


def _trimmed_nest(array: Any, held: int, dictionaries: Dictionaries) -> Any:
    """First drops the children's rows that no row here uses, and then trims the children."""
    arrow, kind = sys.modules["pyarrow"], array.type
    if _is_list_view(kind):
        array = _used_by_list_view(array)
    # `nbytes` alone can mislead, as it counts twice what two children share.
    own = sum(buffer.size for buffer in array.buffers()[: kind.num_buffers] if buffer is not None)
    if array.offset or held > _used_by(array) or _is_wasteful(own, _WIDEST_ROW * len(array)):
        array = arrow.concat_arrays([array])

    buffers = array.buffers()[: kind.num_buffers]
    if isinstance(kind, arrow.DenseUnionType):
        buffers[2], children = _used_by_dense_union(array)
    elif isinstance(kind, arrow.StructType | arrow.UnionType):
        children = [array.field(index) for index in range(kind.num_fields)]
    elif isinstance(kind, arrow.RunEndEncodedType):
        children = [array.run_ends, array.values]
    else:
        children = [array.values]
    children = [trimmed(child, dictionaries) for child in children]
    return arrow.Array.from_buffers(kind, len(array), buffers, children=children)


def _used_by_list_view(array: Any) -> Any:
    import pyarrow as arrow
    import pyarrow.compute as compute

    zero = arrow.scalar(0, array.sizes.type)
    sizes = compute.if_else(array.is_valid(), array.sizes, zero)
    if compute.sum(sizes, min_count=0).as_py() >= len(array.values):
        return array
    if _has(array.type, "BaseExtensionType", "DictionaryType"):
        # `flatten` garbles some of these, so they keep the range that the rows point into.
        is_used = compute.greater(sizes, zero)
        low = compute.coalesce(compute.min(array.offsets.filter(is_used)), zero)
        offsets = compute.if_else(is_used, compute.subtract(array.offsets, low), zero)
        values = array.values.slice(
            low.as_py(), compute.max(compute.add(offsets, sizes)).as_py() or 0
        )
    else:
        offsets, values = compute.subtract(compute.cumulative_sum(sizes), sizes), array.flatten()
    return array.from_arrays(offsets, sizes, values, array.type, mask=array.is_null())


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
