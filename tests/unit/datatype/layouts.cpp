#include <gtest/gtest.h>

#include <cstring>

#include "base/error.hpp"
#include "datatype/buffer.hpp"
#include "datatype/constructors.hpp"
#include "datatype/cursor.hpp"
#include "model.hpp"

namespace weft {
namespace {

const Datatype& int_type = Datatype::predefined(TypeId::mpi_int);
const Datatype& double_type = Datatype::predefined(TypeId::mpi_double);

// A random type, a count, and random memory under them.
struct Sample : model::Generator {
  explicit Sample(unsigned seed) : Generator(seed), made(any(int(between(1, 4)))) {
    count = made.map.entries.size() < 10 ? between(1, 150) : between(1, 5);
    places = made.map.bytes(count);
    footprint = made.type->footprint(count);
    memory.resize(footprint.size);
    for (Size place : places) at(memory, place) = std::byte(between(1, 255));
  }

  std::byte& at(std::vector<std::byte>& bytes, Size place) const { return bytes.at(place - footprint.first); }
  Buffer over(std::vector<std::byte>& bytes, const Datatype* type = nullptr) const {
    return {Buffer::displace(bytes.data(), -footprint.first), count, type ? type : made.type.get()};
  }
  std::vector<std::byte> packed() {
    std::vector<std::byte> bytes;
    for (Size place : places) bytes.push_back(at(memory, place));
    return bytes;
  }
  Size piece(const Cursor& cursor) { return between(1, between(1, cursor.remaining())); }

  model::Modelled made;
  Size count;
  std::vector<Size> places;
  Datatype::Footprint footprint;
  std::vector<std::byte> memory;
};

void for_many_samples(void (*check)(Sample&)) {
  for (unsigned seed = 0; seed < 1500 && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Sample sample(seed);
    check(sample);
  }
}

TEST(RandomTypes, HaveTheBoundsAndElementsOfTheirTypeMaps) {
  for_many_samples([](Sample& sample) {
    const Datatype& type = *sample.made.type;
    const model::TypeMap& map = sample.made.map;
    const std::vector<Size> one = map.bytes(1);
    ASSERT_EQ(type.size(), std::ssize(one));
    EXPECT_EQ(type.lower_bound(), map.lower.value_or(0));
    EXPECT_EQ(type.extent(), map.extent());
    if (one.empty()) return;
    EXPECT_EQ(type.true_lower_bound(), *std::min_element(one.begin(), one.end()));
    EXPECT_EQ(type.true_lower_bound() + type.true_extent(), *std::max_element(one.begin(), one.end()) + 1);
    const auto is_gap = [](Size a, Size b) { return b != a + 1; };
    EXPECT_EQ(type.is_contiguous(), std::adjacent_find(one.begin(), one.end(), is_gap) == one.end());

    Size elements = std::ssize(map.entries), bytes = type.size();
    for (const model::Entry& entry : map.entries) {
      const Datatype& basic = Datatype::predefined(entry.type);
      ASSERT_TRUE(type.elements_in(bytes) == elements && type.bytes_in(elements) == bytes);
      ASSERT_EQ(type.elements_in(bytes + 1).has_value(), basic.size() == 1);
      bytes += basic.size();
      ++elements;
    }
  });
}

TEST(RandomTypes, PackAndUnpackInPiecesOfAnySize) {
  for_many_samples([](Sample& sample) {
    std::vector<std::byte> packed(sample.places.size()), unpacked(sample.memory.size());
    for (Cursor cursor(sample.over(sample.memory)); cursor.remaining() > 0;)
      cursor.pack(&packed[cursor.offset()], sample.piece(cursor));
    ASSERT_TRUE(packed == sample.packed());
    for (Cursor cursor(sample.over(unpacked)); cursor.remaining() > 0;)
      cursor.unpack(&packed[cursor.offset()], sample.piece(cursor));
    ASSERT_TRUE(unpacked == sample.memory);

    std::vector<std::byte> copied(sample.memory.size());
    copy(sample.over(sample.memory), sample.over(copied), std::ssize(packed));
    ASSERT_TRUE(copied == sample.memory);
  });
}

// Run lengths that are equal, that divide each other and that do not, in two or three dimensions.
TEST(RandomTypes, CopyBetweenSubarraysOfDifferentShapes) {
  model::Generator dice(1);
  struct Tile {
    TypeRef type;
    std::vector<std::byte> memory;
    Buffer buffer() { return {memory.data(), 1, type.get()}; }
  };
  const auto random_tile = [&] {
    const Size length = std::array<Size, 6>{1, 8, 24, 512, 1536, 4096}[dice.between(0, 5)];
    const Size planes = dice.between(1, 3);
    const std::vector<Size> part{planes, 36 * KiB / length / planes, length};
    const std::vector<Size> corner{0, dice.between(0, 1), dice.between(0, 9)};
    const std::vector<Size> whole{planes, part[1] + corner[1], length + corner[2]};
    return Tile{types::subarray(whole, part, corner, types::Order::c, Datatype::byte()),
                std::vector<std::byte>(whole[0] * whole[1] * whole[2])};
  };
  for (int round = 0; round < 100; ++round) {
    Tile from = random_tile(), to = random_tile(), expected = to;
    for (std::byte& byte : from.memory) byte = std::byte(dice.between(1, 255));
    const Size size = dice.between(1, std::min(from.type->size(), to.type->size()));
    for (Cursor reader(from.buffer()), writer(expected.buffer()); reader.offset() < size;)
      writer.next_run(1)[0] = reader.next_run(1)[0];
    copy(from.buffer(), to.buffer(), size);
    ASSERT_TRUE(to.memory == expected.memory) << "round " << round;
  }
}

TEST(RandomTypes, ListTheirRuns) {
  for_many_samples([](Sample& sample) {
    std::vector<Size> places;
    const auto note = [&](std::byte* start, Size length) {
      for (Size byte = 0; byte < length; ++byte) places.push_back(reinterpret_cast<Size>(start) + byte);
    };
    for (Cursor cursor({nullptr, sample.count, sample.made.type.get()}); cursor.remaining() > 0;) {
      cursor.for_each_run(sample.piece(cursor), note);
      const MutableBytes run = cursor.next_run(sample.between(1, 40));
      note(run.data(), std::ssize(run));
    }
    ASSERT_TRUE(places == sample.places);
  });
}

TEST(RandomTypes, SurviveSerialisingRemakingAndExternal32) {
  for_many_samples([](Sample& sample) {
    const Datatype& type = *sample.made.type;
    std::vector<std::byte> description, packed(sample.places.size());
    serialise(type, description);
    std::vector<const Datatype*> olds;
    for (const TypeRef& old : type.constructor()->types) olds.push_back(old.get());
    for (const TypeRef& twin : {deserialise(description), types::remake(*type.constructor(), olds)}) {
      ASSERT_EQ(twin->size(), type.size());
      EXPECT_EQ(twin->footprint(sample.count).first, sample.footprint.first);
      EXPECT_EQ(twin->footprint(sample.count).size, sample.footprint.size);
      EXPECT_TRUE(!type.basic() || twin->basic() == type.basic());
      Cursor(sample.over(sample.memory, twin.get())).pack(packed.data(), std::ssize(packed));
      ASSERT_TRUE(packed == sample.packed());
    }

    // Random bytes are no valid long doubles.
    const auto is_long_double = [](const model::Entry& entry) {
      return entry.type == TypeId::mpi_long_double;
    };
    if (std::any_of(sample.made.map.entries.begin(), sample.made.map.entries.end(), is_long_double)) return;
    std::vector<std::byte> expected = sample.packed(), unpacked(sample.memory.size());
    for (auto start = expected.begin(); start != expected.end();)
      for (const model::Entry& entry : sample.made.map.entries) {
        const auto end = start + Datatype::predefined(entry.type).size();
        std::reverse(std::exchange(start, end), end);
      }
    pack_external32(sample.over(sample.memory), packed.data());
    ASSERT_TRUE(packed == expected);
    unpack_external32(packed.data(), sample.over(unpacked), std::ssize(packed));
    ASSERT_TRUE(unpacked == sample.memory);
  });
}

TEST(RandomTypes, ADamagedDescriptionIsRefusedOrStaysInsideItsFootprint) {
  for_many_samples([](Sample& sample) {
    std::vector<std::byte> description;
    serialise(*sample.made.type, description);
    EXPECT_THROW(deserialise(Bytes(description).first(sample.between(0, std::ssize(description) - 1))),
                 Error);
    description[sample.between(0, std::ssize(description) - 1)] = std::byte(sample.between(0, 255));
    try {
      const TypeRef type = deserialise(description);
      const Datatype::Footprint footprint = type->footprint(1);
      Cursor({nullptr, 1, type.get()})
          .for_each_run(std::min<Size>(type->size(), 4096), [&](std::byte* start, Size length) {
            const auto place = reinterpret_cast<Size>(start);
            ASSERT_TRUE(place >= footprint.first && place + length <= footprint.first + footprint.size);
          });
    } catch (const Error& error) {
      EXPECT_FALSE(error.message().empty());
    }
  });
}

TEST(Layouts, FollowTheDescriptionAndNotTheCount) {
  const TypeRef rows = types::vector(1'000'000, 1, 2, double_type);
  const TypeRef planes = types::hvector(1'000'000, 1, 1 << 30, *rows);
  std::vector<std::byte> description;
  serialise(*planes, description);
  EXPECT_LT(description.size(), 200U);
  Cursor cursor({nullptr, 1, planes.get()}, planes->size() - 3);
  EXPECT_EQ(reinterpret_cast<Size>(cursor.next_run(9).data()), planes->true_extent() - 3);

  const Size evenly[] = {3, 7, 11, 15, 19, 23};
  const Layout layout = types::indexed_block(2, evenly, int_type)->layout();
  EXPECT_TRUE(!layout.parts && layout.count == 6 && layout.stride == 16);
}

TEST(Layouts, RefuseWhatLeaves64Bits) {
  EXPECT_THROW(types::contiguous(INT64_MAX / 2, int_type), Error);
  EXPECT_THROW(types::hvector(3, 1, INT64_MAX / 2, int_type), Error);
  EXPECT_THROW(types::resized(int_type, INT64_MAX, 1), Error);
  EXPECT_THROW(types::contiguous(4, *types::hvector(INT64_MAX / 8, 1, 0, int_type)), Error);
}

TEST(External32, NarrowsLongsAndWidensLongDoubles) {
  long number = -2;
  unsigned char bytes[16] = {};
  auto* external = reinterpret_cast<std::byte*>(bytes);
  const Buffer longs{&number, 1, &Datatype::predefined(TypeId::mpi_long)};
  pack_external32(longs, external);
  EXPECT_EQ(std::memcmp(bytes, "\xff\xff\xff\xfe\0", 5), 0);
  number = 0;
  unpack_external32(external, longs, sizeof number);
  EXPECT_EQ(number, -2);

  long double real = -1.5L;
  const Buffer reals{&real, 1, &Datatype::predefined(TypeId::mpi_long_double)};
  pack_external32(reals, external);
  EXPECT_EQ(std::memcmp(bytes, "\xbf\xff\x80\0\0\0\0\0\0\0\0\0\0\0\0", 16), 0);
  real = 0;
  unpack_external32(external, reals, sizeof real);
  EXPECT_TRUE(real == -1.5L);
}

}  // namespace
}  // namespace weft
