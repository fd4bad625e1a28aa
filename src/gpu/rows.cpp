// Cuts a layout into 2-D copies.
#include "datatype/walk.hpp"
#include "gpu/context.hpp"

namespace weft::gpu {
namespace {

class RowCollector : public Walker<RowCollector> {
 public:
  RowCollector(Address packed, FunctionRef<void(const RowCopy&)> visit) : packed_(packed), visit_(visit) {}

  // Single runs of one length at one stride, as in an index list that is regular, become one copy.
  void runs(Address first, Size length, Size count, Size stride) {
    const Size gap = static_cast<Size>(first - open_.from);
    if (count == 1 && open_.length == length &&
        (open_.count == 1 || gap == open_.count * open_.from_stride)) {
      if (open_.count++ == 1) open_.from_stride = gap;
    } else {
      flush();
      open_ = {packed_, first, length, count, length, stride};
    }
    packed_ += length * count;
  }

  // The rows of a copy lie either within one block, or one in each block, whichever are more.
  void whole_blocks(const Layout& layout, Address block, Size count) {
    if (count == 1) return Walker::whole_blocks(layout, block, count);
    flush();
    const auto repeat = [&](const RowCopy& rows) {
      const RowCopy across{rows.to, rows.from, rows.length, count, layout.length, layout.stride};
      const RowCopy &inner = rows.count > count ? rows : across, &outer = rows.count > count ? across : rows;
      for (Size i = 0; i < outer.count; ++i)
        visit_({inner.to + i * outer.to_stride, inner.from + i * outer.from_stride, inner.length, inner.count,
                inner.to_stride, inner.from_stride});
    };
    RowCollector first(packed_, repeat);
    first.Walker::whole_blocks(layout, block, 1);
    first.flush();
    packed_ += layout.length * count;
  }

  void flush() {
    if (open_.length > 0) visit_(open_);
    open_.length = 0;
  }

 private:
  Address packed_;
  FunctionRef<void(const RowCopy&)> visit_;
  RowCopy open_{0, 0, 0};
};

}  // namespace

void for_each_row_copy(const LayoutSlice& slice, Address packed, FunctionRef<void(const RowCopy&)> visit) {
  RowCollector collector(packed, visit);
  collector.walk(slice.layout, reinterpret_cast<Address>(slice.base), slice.offset, slice.length);
  collector.flush();
}

}  // namespace weft::gpu
