#include "gpu/context.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

#include "datatype/walk.hpp"
#include "unit/datatype/model.hpp"

namespace weft {
namespace {

// Also counts how often each packed byte is written, since two copies of one would race on a GPU.
void pack_by_rows(const LayoutSlice& slice, std::vector<std::byte>& packed, std::vector<int>& writes) {
  constexpr Address start = 1 << 20;
  gpu::for_each_row_copy(slice, start, [&](const gpu::RowCopy& rows) {
    ASSERT_GT(rows.length, 0);
    ASSERT_GT(rows.count, 0);
    for (Size row = 0; row < rows.count; ++row) {
      const Address to = rows.to + row * rows.to_stride - start, from = rows.from + row * rows.from_stride;
      for (Size byte = 0; byte < rows.length; ++byte) ++writes.at(to + byte);
      std::memcpy(&packed[to], reinterpret_cast<const void*>(from), rows.length);
    }
  });
}

TEST(RowCopies, PackAnySliceAsTheHostDoes) {
  for (unsigned seed = 0; seed < 1000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    model::Generator random(seed);
    const model::Modelled made = random.any(int(random.between(1, 4)));
    const Size count = random.between(1, made.map.entries.size() < 10 ? 60 : 4);
    const Datatype::Footprint footprint = made.type->footprint(count);
    std::vector<std::byte> memory(footprint.size);
    for (const Size place : made.map.bytes(count))
      memory.at(place - footprint.first) = std::byte(random.between(1, 255));
    const Buffer buffer{Buffer::displace(memory.data(), -footprint.first), count, made.type.get()};

    for (int slice = 0; slice < 4 && buffer.size() > 0; ++slice) {
      const Size offset = slice == 0 ? 0 : random.between(0, buffer.size() - 1);
      const Size length = slice == 0 ? buffer.size() : random.between(1, buffer.size() - offset);
      std::vector<std::byte> expected(length), packed(length);
      std::vector<int> writes(length);
      buffer.copy_out(offset, expected.data(), length);
      pack_by_rows({*BufferLayout(buffer), buffer.base, offset, length}, packed, writes);
      EXPECT_TRUE(packed == expected) << length << " bytes from " << offset;
      EXPECT_EQ(std::count(writes.begin(), writes.end(), 1), length);
    }
  }
}

}  // namespace
}  // namespace weft
