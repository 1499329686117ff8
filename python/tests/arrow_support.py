"""Random Arrow arrays, of all the types that the installed pyarrow has, nested and sliced."""

import decimal
import itertools

import pyarrow as pa

HAS_VIEWS = hasattr(pa, "list_view")
# Before that, the full validation of some nests is itself wrong, or crashes.
IS_RECENT = int(pa.__version__.split(".")[0]) >= 18


class Unregistered(pa.ExtensionType):
    def __init__(self, storage):
        super().__init__(storage, "spillway.test")

    def __arrow_ext_serialize__(self):
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage, serialized):
        return cls(storage)


def extended(array):
    return Unregistered(array.type).wrap_array(array)


def _word(number):
    return f"{number} " * (number % 9)


def _leaves():
    """Each type, and how a number becomes one of its values."""
    numbers = [pa.int8(), pa.uint64(), pa.float64(), pa.date32(), pa.time64("us")]
    numbers += [pa.timestamp("ms", "UTC"), pa.duration("us")]
    yield from ((kind, int) for kind in numbers)
    yield pa.null(), lambda number: None
    yield pa.bool_(), lambda number: number % 2 == 0
    yield pa.decimal128(9, 2), decimal.Decimal
    yield pa.month_day_nano_interval(), lambda number: (number, 1, 2)
    yield pa.binary(3), lambda number: b"%3d" % number
    yield pa.string(), _word
    yield pa.large_binary(), _word
    yield pa.fixed_shape_tensor(pa.int8(), [2, 1], ["a", "b"]), lambda number: [number, 1]
    if HAS_VIEWS:
        yield pa.string_view(), _word
        yield pa.binary_view(), _word
    if hasattr(pa, "json_"):
        yield pa.uuid(), lambda number: b"%16d" % number
        yield pa.json_(), str
        yield pa.bool8(), lambda number: number % 2


def _leaf(chance, rows):
    kind, make = chance.choice(list(_leaves()))
    nulls = chance.choice([0, 0.2])
    values = [None if chance.random() < nulls else make(chance.randrange(99)) for _ in range(rows)]
    if isinstance(kind, pa.BaseExtensionType):
        return kind.wrap_array(pa.array(values, kind.storage_type))
    if kind == pa.string() and chance.random() < 0.5:  # As other libraries export a slice.
        _, offsets, text = pa.array(["before", *map(str, values)]).buffers()
        return pa.Array.from_buffers(kind, rows, [None, offsets[4:], text])
    # Joined, as views then have several buffers.
    return pa.concat_arrays(
        [pa.array(values[start : start + 9], kind) for start in range(0, rows + 1, 9)]
    )


def _validity(chance, rows):
    if chance.random() < 0.5:
        return None
    return pa.array([chance.random() < 0.8 for _ in range(rows)], pa.bool_()).buffers()[1]


def _integers(numbers, kind):
    return pa.array(numbers, kind).buffers()[1]


def _offsets(chance, rows):
    steps = (chance.randrange(3) for _ in range(rows))
    return list(itertools.accumulate(steps, initial=chance.choice([0, 5])))


def _field(chance, name, array):
    nullable = array.null_count > 0 or array.type == pa.null() or chance.random() < 0.8
    return pa.field(name, array.type, nullable, chance.choice([None, {"about": name}]))


def _list(chance, rows, child):
    make, width = chance.choice([(pa.list_, pa.int32()), (pa.large_list, pa.int64())])
    offsets = _offsets(chance, rows)
    values = child(offsets[-1] + chance.choice([0, 40]))
    kind = make(_field(chance, "element", values))
    buffers = [_validity(chance, rows), _integers(offsets, width)]
    return pa.Array.from_buffers(kind, rows, buffers, children=[values])


def _list_view(chance, rows, child):
    make, width = chance.choice([(pa.list_view, pa.int32()), (pa.large_list_view, pa.int64())])
    values = child(chance.choice([3, 3 * rows + 3]))
    offsets = _integers([chance.randrange(len(values) - 2) for _ in range(rows)], width)
    sizes = _integers([chance.randrange(3) for _ in range(rows)], width)
    kind = make(_field(chance, "element", values))
    buffers = [_validity(chance, rows), offsets, sizes]
    return pa.Array.from_buffers(kind, rows, buffers, children=[values])


def _fixed_list(chance, rows, child):
    size = chance.randrange(1, 3)
    values = child(rows * size)
    kind = pa.list_(_field(chance, "element", values), size)
    return pa.Array.from_buffers(kind, rows, [_validity(chance, rows)], children=[values])


def _map(chance, rows, child):
    offsets = _offsets(chance, rows)
    keys, items = pa.array(range(offsets[-1]), pa.int32()), child(offsets[-1])
    kind = pa.map_(keys.type, items.type, keys_sorted=chance.random() < 0.5)
    entries = pa.StructArray.from_arrays([keys, items], fields=[kind.key_field, kind.item_field])
    buffers = [_validity(chance, rows), _integers(offsets, pa.int32())]
    return pa.Array.from_buffers(kind, rows, buffers, children=[entries])


def _struct(chance, rows, child):
    children = [child(rows) for _ in range(chance.choice([0, 1, 2, 2]))]
    kind = pa.struct([_field(chance, f"f{index}", one) for index, one in enumerate(children)])
    return pa.Array.from_buffers(kind, rows, [_validity(chance, rows)], children=children)


def _union(chance, rows, child):
    codes = chance.choice([[0, 1], [7, 2]])
    picks = [chance.choice(codes) for _ in range(rows)]
    buffers, mode = [None, _integers(picks, pa.int8())], chance.choice(["dense", "sparse"])
    if mode == "dense":
        buffers.append(_integers(range(rows), pa.int32()))
    children = [child(rows), child(rows)]
    fields = [pa.field(name, one.type) for name, one in zip("ab", children, strict=True)]
    return pa.Array.from_buffers(pa.union(fields, mode, codes), rows, buffers, children=children)


def _dictionary(chance, rows, child):
    words = child(chance.choice([1, 60]))
    picks = [chance.choice([None, *range(len(words))]) for _ in range(rows)]
    indices = pa.array(picks, chance.choice([pa.int8(), pa.uint32()]))
    return pa.DictionaryArray.from_arrays(indices, words, ordered=chance.random() < 0.5)


def _runs(chance, rows, child):
    ends = sorted({rows, *(chance.randint(1, rows) for _ in range(rows // 2))} - {0})
    children = [pa.array(ends, pa.int32()), child(len(ends))]
    kind = pa.run_end_encoded(pa.int32(), children[1].type)
    return pa.RunEndEncodedArray.from_buffers(kind, rows, [None], children=children)


def _extension(chance, rows, child):
    storage = child(rows)
    if isinstance(storage.type, pa.BaseExtensionType):
        return storage
    if hasattr(pa, "opaque") and chance.random() < 0.6:
        return pa.opaque(storage.type, "thing", "vendor").wrap_array(storage)
    return extended(storage)


_PARENTS = [_list, _fixed_list, _map, _struct, _union, _dictionary, _dictionary, _runs, _extension]
_PARENTS += [_list_view] * HAS_VIEWS


def random_array(chance, rows, depth):
    """It may be a slice, and so may each of its children."""
    before, after = (chance.choice([0, 0, 3, 64]) for _ in range(2))
    whole = before + rows + after
    if depth == 0:
        return _leaf(chance, whole).slice(before, rows)

    def child(count):
        return random_array(chance, count, chance.choice([0, depth - 1, depth - 1]))

    return chance.choice(_PARENTS)(chance, whole, child).slice(before, rows)


def assert_same(result, value):
    assert type(result) is type(value)
    result.validate(full=IS_RECENT)
    assert result.equals(value), value.schema if hasattr(value, "schema") else value.type
    if hasattr(value, "schema"):
        assert result.schema.equals(value.schema, check_metadata=True)
        assert result.num_rows == value.num_rows
