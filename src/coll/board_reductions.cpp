#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "coll/bracketing.hpp"
#include "coll/on_board.hpp"

namespace weft::coll {
namespace {

// The padding of a pair belongs to the program, and stays as it is.
void move_values(const void* from, void* to, Size count, const Datatype& type) {
  if (type.is_dense())
    std::memcpy(to, from, count * type.size());
  else
    copy({const_cast<void*>(from), count, &type}, {to, count, &type}, count * type.size());
}

// out = left op right, where each is laid out like `like`.
void apply(const Board& board, const Operation& op, const void* left, const void* right, void* out,
           const Buffer& like) {
  const auto at = [&](const void* base) { return Buffer{const_cast<void*>(base), like.count, like.type}; };
  board.turn().apply(op, at(left), at(right), at(out));
}

template <class ValueOf>
void combine_all(const Board& board, const Operation& op, const Buffer& result, const ValueOf& value_of) {
  const auto spare = [&](int index) { return board.spare(index); };
  if (result.count > 0) Combination(board.turn(), op, result, value_of, spare).over(board.size);
}

void put_values(Board& board, std::byte* room, const Buffer& values) {
  if (values.type->is_dense())
    board.put(room, values.start(), values.size());
  else
    move_values(values.base, room, values.count, *values.type);
}

// Returns the bytes that were posted.
Size post_values(Board& board, const Buffer& values) {
  const Size bytes = values.count * values.type->extent();
  put_values(board, board.open(bytes), values);
  board.post();
  return bytes;
}

// The ranks' posts, each of them `bytes` long and laid out like `like`.
struct PostedValues {
  const Board& board;
  const Operation& op;
  const Buffer& like;
  Size bytes;

  // Those of the `width` ranks that end with `last`, as far as there are any. May use the spares from `spare`
  // on.
  const void* combine_up_to(int last, int width, int spare) const {
    if (width == 1) return board.read(last, bytes);
    const void* right = combine_up_to(last, width / 2, spare);
    if (last < width / 2) return right;
    apply(board, op, combine_up_to(last - width / 2, width / 2, spare + 1), right, board.spare(spare), like);
    return board.spare(spare);
  }
};

// One chunk of a sliced reduction. A rank's bench has a cell for each other rank's slice.
//
// A slice's result replaces the input in the cell of the next rank. Between two ranks, each line then goes
// there and back and is never in both caches, which takes half the time of answering in other lines.
class Chunk {
 public:
  static Size room(const Board& board) {
    return Board::tray_capacity / (board.size - 1) / cache_line * cache_line;
  }

  Chunk(Board& board, const Buffer& input, const Buffer& result)
      : board_(&board),
        bench_(board.take_bench()),
        input_{input, board.size},
        result_{result, board.size},
        cell_size_(round_up(input_[0].count * input.type->extent(), cache_line)) {}

  void give_input() const {
    for (int slice = 0; slice < board_->size; ++slice) {
      if (slice == board_->rank) continue;
      if (type().is_dense())
        os::copy_to_shared(cell(board_->rank, slice), input_[slice].start(), input_[slice].size(), stores());
      else
        move_values(input_[slice].base, cell(board_->rank, slice), input_[slice].count, type());
    }
  }

  void reduce_own_slice(const Operation& op, bool keeps_result) const {
    const int slice = board_->rank;
    const Buffer own = input_[slice];
    combine_all(*board_, op, {result_cell(slice), own.count, own.type},
                [&](int rank) -> const void* { return rank == slice ? own.base : cell(rank, slice); });
    if (keeps_result) take(slice);
  }

  void take_other_slices(bool is_only_reader) const {
    for (int slice = 0; slice < board_->size; ++slice) {
      if (slice == board_->rank) continue;
      if (is_only_reader && type().is_dense())
        os::copy_from_shared(result_[slice].start(), result_cell(slice), result_[slice].size(), stores());
      else
        take(slice);
    }
  }

 private:
  const Datatype& type() const { return *input_.whole.type; }
  os::Stores stores() const {
    return board_->size == 2 ? os::stores_for_own_lines(cell_size_) : os::stores_for(cell_size_);
  }
  std::byte* cell(int owner, int slice) const {
    return board_->bench(owner, bench_) + (slice - (slice > owner ? 1 : 0)) * cell_size_;
  }
  std::byte* result_cell(int slice) const { return cell((slice + 1) % board_->size, slice); }
  void take(int slice) const {
    move_values(result_cell(slice), result_[slice].base, result_[slice].count, type());
  }

  Board* board_;
  int bench_;
  Slices input_, result_;
  Size cell_size_;
};

}  // namespace

void board_reduce_whole(Board& board, const Buffer& input, const Buffer& result, const Operation& op,
                        int root) {
  if (root == everyone && board.can_trade(input.count * input.type->extent())) {
    move_values(input.base, board.open_trade(), input.count, *input.type);
    const void* other = board.trade();
    return apply(board, op, board.rank == 0 ? input.base : other, board.rank == 0 ? other : input.base,
                 result.base, result);
  }
  const Size bytes = input.count * input.type->extent();
  if (root == board.rank)
    board.post_nothing();
  else
    post_values(board, input);
  if (root != everyone && root != board.rank) return;
  board.await_all();
  const auto reading = board.reading(board.rank == 0 ? 1 : 0, bytes);
  combine_all(board, op, result, [&](int rank) -> const void* {
    return rank == board.rank ? input.base : board.read(rank, bytes);
  });
}

void board_reduce_in_stretches(Board& board, const Buffer& input, const Buffer& result, const Operation& op,
                               int root) {
  const Size most = Board::tray_capacity / 2 / input.type->extent();
  for (Size first = 0; first < input.count; first += most) {
    const Size count = std::min(most, input.count - first);
    board_reduce_whole(board, part_of(input, first, count), part_of(result, first, count), op, root);
  }
}

void board_reduce_scatter(Board& board, const Slices& input, const Buffer& result, const Operation& op) {
  const Size bytes = post_values(board, input.whole);
  const Size offset = input.first(board.rank) * result.type->extent();
  board.await_all();
  combine_all(board, op, result, [&](int rank) { return board.read(rank, bytes) + offset; });
}

// In each round a rank posts the next stretch of every slice, each in a cell of its tray.
void board_reduce_scatter_in_rounds(Board& board, const Slices& input, const Buffer& result,
                                    const Operation& op, bool is_in_place) {
  const Datatype& type = *result.type;
  const Size cell_size = Board::tray_capacity / board.size / (2 * cache_line) * (2 * cache_line);
  const Size most = cell_size / type.extent();
  const auto stretch = [&](const Buffer& slice, Size first) {
    return part_of(slice, first, std::clamp<Size>(slice.count - first, 0, most));
  };
  Size longest = 0;
  for (int slice = 0; slice < board.size; ++slice) longest = std::max(longest, input[slice].count);

  for (Size first = 0; first < longest; first += most) {
    std::byte* tray = board.open(Board::tray_capacity);
    for (int slice = 0; slice < board.size; ++slice) {
      const Buffer values = stretch(input[slice], first);
      // In place, the result may overlap this rank's own values.
      if (values.count > 0 && (slice != board.rank || is_in_place))
        put_values(board, tray + slice * cell_size, values);
    }
    board.post();
    board.await_all();
    combine_all(board, op, stretch(result, first), [&](int rank) -> const void* {
      if (rank == board.rank && !is_in_place) return stretch(input[rank], first).base;
      return board.read(rank, Board::tray_capacity) + board.rank * cell_size;
    });
  }
}

void board_scan(Board& board, const Buffer& input, const Buffer& result, const Operation& op,
                bool is_exclusive) {
  const Size bytes = post_values(board, input);
  board.await_lower();
  const PostedValues posted{board, op, input, bytes};
  const void* so_far = is_exclusive ? nullptr : input.base;
  for (int width = 1; width <= board.rank; width *= 2) {
    const void* earlier = posted.combine_up_to(board.rank - width, width, 0);
    if (so_far) apply(board, op, earlier, so_far, result.base, input);
    so_far = so_far ? result.base : earlier;
  }
  if (so_far && so_far != result.base) move_values(so_far, result.base, input.count, *input.type);
}

// Each rank passes a segment on to the next while it waits for the one that follows.
void board_scan_in_chain(Board& board, const Buffer& input, const Buffer& result, const Operation& op,
                         bool is_exclusive) {
  const Datatype& type = *input.type;
  const Size most = scan_segment_on_node / type.extent();
  const bool passes_on = board.rank < board.size - 1;
  for (Size first = 0; first < input.count; first += most) {
    const Size count = std::min(most, input.count - first), bytes = count * type.extent();
    const Buffer own = part_of(input, first, count), out = part_of(result, first, count);
    std::byte* room = board.open(passes_on ? bytes : 0);
    const void* earlier = board.rank > 0 ? board.read_ahead(board.rank - 1, bytes) : nullptr;
    if (!earlier)
      put_values(board, room, own);
    else if (passes_on)
      apply(board, op, earlier, own.base, room, own);
    board.post();

    if (is_exclusive) {
      if (earlier) move_values(earlier, out.base, count, type);
    } else if (!passes_on) {
      apply(board, op, earlier, own.base, out.base, own);
    } else if (earlier || own.base != out.base) {
      move_values(earlier ? room : own.base, out.base, count, type);
    }
  }
}

// In each step a rank gives its input to one chunk, and reduces its slice of the chunk before.
void board_reduce_sliced(Board& board, const Buffer& input, const Buffer& result, const Operation& op,
                         int root) {
  const bool wants_result = root == everyone || root == board.rank;
  const Size most = Chunk::room(board) / input.type->extent() * board.size;
  std::optional<Chunk> given;
  for (Size first = 0; first < input.count || given; first += most) {
    const std::optional<Chunk> ripe = std::exchange(given, std::nullopt);
    if (ripe) ripe->reduce_own_slice(op, wants_result);
    if (const Size count = std::min(most, input.count - first); count > 0)
      given.emplace(board, part_of(input, first, count), part_of(result, first, count)).give_input();
    board.post_nothing();
    board.await_all();
    if (ripe && wants_result) ripe->take_other_slices(root != everyone || board.size == 2);
  }
}

}  // namespace weft::coll
