#pragma once

#include <boost/container/small_vector.hpp>
#include <cstddef>
#include <span>
#include <string_view>

#include "python/src/interpreter/calling.hpp"

// Pickles of small plain values: None, bools, ints, floats, strs and bytes, and tuples, lists and
// dicts of these and of arrays of numbers. They are ordinary pickles, but pickle's own set-up takes
// longer than the rest of such a put or get. Anything unusual is left to it.
namespace spillway::python {

using PickleBytes = boost::container::small_vector<std::byte, 512>;
using Objects = boost::container::small_vector<nb::object, 4>;

// Appends the arrays that are its out-of-band buffers. It runs no Python code, and is false if the
// value is not plain. A bare array is not.
bool write_plain_pickle(nb::handle value, PickleBytes& program, Objects& arrays);
// Null if the pickle is of more than that, or is damaged.
nb::object read_plain_pickle(std::span<const std::byte> program,
                             std::span<const nb::object> buffers);
// Whether it is of one array, as `_arrays.py` reduces it.
bool is_pickle_of_bare_array(std::span<const std::byte> program);

namespace pickled {

// Where stored pickles look for the function that makes an array.
inline constexpr const char* kArrayModule = "spillway._codec";
inline constexpr const char* kArrayFunction = "rebuild_array";

// As in Python's pickletools.
enum class Op : std::uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kBinBytes = 'B',
  kShortBinBytes = 'C',
  kBinFloat = 'G',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kNone = 'N',
  kReduce = 'R',
  kBinUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kAppends = 'e',
  kBinGet = 'h',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8a,
  kShortBinUnicode = 0x8c,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
  kNextBuffer = 0x97,
};
inline constexpr std::uint8_t kProtocol = 5;

}  // namespace pickled
}  // namespace spillway::python
