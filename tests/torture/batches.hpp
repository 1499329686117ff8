#pragma once

#include "tests/torture/random.hpp"
#include "tests/torture/record.hpp"

namespace spillway::torture {

// One put_many() or remove_many() of the lane's own names, or one get_many() of any.
void use_batch(Record& record, const Client& client, std::size_t lane, std::uint16_t life,
               Random& random);

}  // namespace spillway::torture
