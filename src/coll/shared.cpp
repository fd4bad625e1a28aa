#include "coll/shared.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>
#include <vector>

#include "coll/algorithms.hpp"
#include "coll/board.hpp"
#include "coll/execution.hpp"
#include "coll/nodes.hpp"
#include "coll/on_board.hpp"
#include "coll/selection.hpp"

namespace weft::coll {
namespace {

// Setting a board up takes as long as some hundred small collectives, so a team must first show that it
// is in use.
constexpr Size calls_before_board = 16;
// Beyond this, reading every rank's line costs more than a second step through rank 0.
constexpr int most_ranks_for_one_step = 32;
// Beyond this, a rank's share of a tray is too small to be worth a step.
constexpr int most_ranks_for_rounds = 64;
constexpr Size small_block = 4 * KiB;

[[gnu::noinline]] void set_up_board(CollectiveTeam& team, NumberedCall& turn) {
  if (!team.endpoint.settings.coll_shared || !team.endpoint.node_memory) return;
  CollectiveTeam* here = team.is_on_one_node() ? &team : team.nodes() ? &team.nodes()->here() : nullptr;
  if (!here || here->size() < 2 || here->size() > Board::most_ranks) return;
  Execution(team, turn).run_to_end([&](Context context) {
    return Board::set_up(context.among(*here), team);
  });
}

[[gnu::always_inline]] inline Board* board_for(CollectiveTeam& team, NumberedCall& turn) {
  if (!team.board() && team.count_boardless_call() == calls_before_board) set_up_board(team, turn);
  Board* board = team.board();
  if (!board || (!team.endpoint.settings.coll_algorithms.empty() && is_forced(team, turn.signature.kind)))
    return nullptr;
  board->begin(turn);
  return board;
}

// For the calls that use a board only if all ranks are on it.
Board* whole_board_for(CollectiveTeam& team, NumberedCall& turn) {
  Board* board = board_for(team, turn);
  return board && board->size == team.size() ? board : nullptr;
}

// The stage of the `nodes` algorithms that a board cannot serve.
void run_among_leaders(CollectiveTeam& team, NumberedCall& turn, FunctionRef<Steps(Context)> make) {
  CollectiveTeam* leaders = team.nodes() ? team.nodes()->leaders() : nullptr;
  if (leaders)
    Execution(team, turn).run_to_end([&](Context context) { return make(context.among(*leaders)); });
}

// Between two ranks, messages move a large block sooner, since the receiver copies while the sender does.
// Among more, many would come before their receives, and be copied a third time.
Size most_for_one_reader(const Board& board) { return board.size > 2 ? Board::tray_capacity : small_block; }
Size most_in_shared_tray(const Board& board) {
  return board.size > 2 ? most_for_each_rank(board) : small_block;
}
Size most_for_all_readers(const Board& board) { return board.size > 2 ? too_many_bytes : small_block; }

// Slicing takes a second step, and saves each rank from reading all the vectors. On an oversubscribed node
// a step costs every rank a turn on its core.
bool is_worth_slicing(const Board& board, const Buffer& vector, int root) {
  if (root == everyone && board.is_oversubscribed())
    return vector.size() * std::max(2, board.size - 1) > Board::tray_capacity;
  return vector.size() * (board.size - 1) > (root == everyone ? 4 * KiB : 16 * KiB);
}

// Slices share the work out at the price of more copies, which pays only with more than two cores to work.
void board_reduce(Board& board, const Buffer& input, const Buffer& result, const Operation& op, int root) {
  if (root != everyone && (board.size == 2 || board.is_oversubscribed()))
    board_reduce_in_stretches(board, input, result, op, root);
  else if (is_worth_slicing(board, input, root))
    board_reduce_sliced(board, input, result, op, root);
  else
    board_reduce_whole(board, input, result, op, root);
}

Steps send_one(Context context, int to, Buffer data) { co_await context.put(to, data); }
Steps receive_one(Context context, int from, Buffer into) { co_await get_block(context, from, into); }

// One stage of a broadcast, in which `root` sends `bytes`. Returns how many bytes this rank has then.
Size broadcast_on_node(CollectiveTeam& team, Board& board, const Buffer& data, Size bytes, int root) {
  const Size largest = most_for_all_readers(board);
  bytes = board_broadcast(board, data, bytes, root, largest);
  if (bytes > largest)
    Execution(team, board.turn()).run_to_end([&](Context context) {
      const Context here = context.among(team.nodes() ? team.nodes()->here() : team);
      return here.rank == root ? send_one(here, 1 - root, here.prefix(data, bytes))
                               : receive_one(here, root, data);
    });
  return std::min(bytes, data.size());
}

Steps receive_unposted(Context context, const Board& board, Buffer own, const Blocks& blocks, Size largest) {
  for (int from = 0; from < context.size; ++from) {
    if (from != context.rank && board.total_of(from) > largest)
      context.as_hub().receive_block(from, blocks[from]);
    co_await context.make_room();
  }
  if (own.type) context.copy_meanwhile(own, blocks[context.rank]);
  co_await context.finish();
}

// The root copies a small block of its own while the others post, and a large one while they send.
void gather_on_board(CollectiveTeam& team, Board& board, Buffer own, const Blocks& blocks, int root) {
  const bool is_root = board.rank == root;
  const Size largest = most_for_one_reader(board);
  if (is_root && own.type && own.size() <= Board::tray_capacity)
    board.copy_own(std::exchange(own, in_place), blocks[root]);
  if (gather_small_blocks(board, own, blocks, largest, root))
    Execution(team, board.turn()).run_to_end([&](Context context) {
      return is_root ? receive_unposted(context, board, own, blocks, largest) : send_one(context, root, own);
    });
  else if (is_root && own.type)
    board.copy_own(own, blocks[root]);
}

// What is left of a scatter when the blocks up to `done_up_to` bytes have been posted.
void end_scatter(CollectiveTeam& team, Board& board, const Blocks& blocks, const HeldBuffer& own, int root,
                 bool has_messages, Size done_up_to) {
  if (has_messages)
    Execution(team, board.turn()).run_to_end([&](Context context) {
      return board.rank == root ? send_blocks(context, blocks, root, own, done_up_to)
                                : receive_one(context, root, own);
    });
  else if (board.rank == root && !own.is_in_place())
    board.copy_own(blocks[root], own);
}

Buffer unless_in_place(const HeldBuffer& own, const Buffer& first_block, int rank) {
  if (!own.is_in_place()) return own;
  return part_of(first_block, rank * first_block.count, first_block.count);
}

}  // namespace

bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Barrier&) {
  Board* board = board_for(team, turn);
  if (!board) return false;
  if (team.size() == 2 && board->can_trade(0)) {
    board->trade();
    return true;
  }
  board->post_nothing();
  if (board->size == team.size() && board->size <= most_ranks_for_one_step) {
    board->await_all();
    return true;
  }
  if (board->rank == 0) board->await_all();
  run_among_leaders(team, turn, [](Context leaders) { return synchronize(leaders); });
  board_broadcast(*board, {}, 0, 0);
  board->note_all_reached_previous();
  return true;
}

bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Broadcast& call) {
  Board* board = board_for(team, turn);
  if (!board) return false;
  Size bytes = call.data.size();
  if (board->size == team.size()) {
    broadcast_on_node(team, *board, call.data, bytes, call.root);
    return true;
  }
  const Nodes& nodes = *team.nodes();
  const int root_here = nodes.rank_here(call.root).value_or(0);
  if (root_here != 0) bytes = broadcast_on_node(team, *board, call.data, bytes, root_here);
  run_among_leaders(team, turn, [&](Context leaders) {
    return broadcast_up_to(leaders, call.data, nodes.leader_of(call.root), bytes, &bytes);
  });
  if (board->rank == 0 && bytes != call.data.size())
    on_other_block_size({team, team, call.root}, turn, bytes, call.data.size());
  if (root_here == 0) broadcast_on_node(team, *board, call.data, bytes, 0);
  return true;
}

bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Gather& call) {
  Board* board = whole_board_for(team, turn);
  if (board) gather_on_board(team, *board, call.send, Blocks::uniform(call.receive), call.root);
  return board != nullptr;
}

bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Gatherv& call) {
  Board* board = whole_board_for(team, turn);
  if (board) gather_on_board(team, *board, call.send, call.receive, call.root);
  return board != nullptr;
}

bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Scatter& call) {
  Board* board = whole_board_for(team, turn);
  if (!board) return false;
  const bool is_posted =
      board_scatter(*board, call.send, call.receive, most_for_one_reader(*board), call.root);
  end_scatter(team, *board, Blocks::uniform(call.send), call.receive, call.root, !is_posted, all_blocks);
  return true;
}

bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Scatterv& call) {
  Board* board = whole_board_for(team, turn);
  if (!board) return false;
  const Size largest = most_in_shared_tray(*board);
  const bool has_large = scatter_small_blocks(*board, call.send, call.receive, largest, call.root);
  end_scatter(team, *board, call.send, call.receive, call.root, has_large, largest);
  return true;
}

bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Allgather& call) {
  Board* board = whole_board_for(team, turn);
  return board && board_allgather(*board, unless_in_place(call.send, call.receive, board->rank),
                                  Blocks::uniform(call.receive), most_for_all_readers(*board));
}

bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Allgatherv& call) {
  Board* board = whole_board_for(team, turn);
  if (!board) return false;
  int rank = 0;
  while (rank < board->size && call.receive[rank].size() == 0) ++rank;
  const Buffer own =
      call.send.is_in_place() ? call.receive[board->rank] : static_cast<const Buffer&>(call.send);
  return rank < board->size && board_allgather(*board, own, call.receive, most_for_all_readers(*board));
}

bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Alltoall& call) {
  Board* board = whole_board_for(team, turn);
  return board && board_alltoall(*board, call.send.is_in_place() ? call.receive : call.send, call.receive,
                                 most_in_shared_tray(*board));
}

// The receives for large blocks start before any post is read, and one is cancelled if its block was posted.
bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Alltoallv& call) {
  Board* board = whole_board_for(team, turn);
  if (!board) return false;
  const Size largest = most_in_shared_tray(*board);
  const Blocks& send = call.send.is_in_place() ? call.receive : call.send;
  if (!post_small_blocks(*board, send, call.receive, largest)) {
    board->copy_own(send[board->rank], call.receive[board->rank]);
    collect_small_blocks(*board, send, call.receive, largest, [](int) {});
    return true;
  }
  std::array<bool, Board::most_ranks> has_arrived;
  std::fill_n(has_arrived.begin(), board->size, false);
  Execution messages(team, turn);
  messages.start([&](Context context) {
    return exchange_blocks(context, call.send, call.receive, largest, has_arrived.data());
  });
  collect_small_blocks(*board, send, call.receive, largest, [&](int from) {
    has_arrived[from] = true;
    messages.cancel_receive_from(from);
  });
  messages.wait();
  return true;
}

bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Reduce& call) {
  Board* board = whole_board_for(team, turn);
  if (!board || !fits_on_board(call.receive)) return false;
  board_reduce(*board, input_of(call), call.receive, *call.op, call.root);
  return true;
}

bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Allreduce& call) {
  Board* board = board_for(team, turn);
  const Buffer& result = call.receive;
  if (!board || !fits_on_board(result)) return false;
  if (board->size == team.size()) {
    if (board->size <= most_ranks_for_one_step || is_worth_slicing(*board, result, 0)) {
      board_reduce(*board, input_of(call), result, *call.op, everyone);
      return true;
    }
  } else if (choose(team, Kind::allreduce, result.size(), call.op.get()) != Algorithm::nodes) {
    return false;
  }
  board_reduce(*board, input_of(call), result, *call.op, 0);
  run_among_leaders(team, turn,
                    [&](Context leaders) { return allreduce(leaders, result, result, *call.op); });
  board_broadcast(*board, result, result.size(), 0);
  if (result.size() <= Board::tray_capacity) board->note_all_reached_previous();
  return true;
}

bool run_shared(CollectiveTeam& team, NumberedCall& turn, const ReduceScatter& call) {
  Board* board = whole_board_for(team, turn);
  if (!board || !call.receive.type->is_predefined()) return false;
  Slices input = slices_like(input_of(call), board->size);
  std::vector<Size> firsts(call.counts.empty() ? 0 : board->size + 1);
  if (!firsts.empty()) {
    std::partial_sum(call.counts.begin(), call.counts.end(), firsts.begin() + 1);
    input.whole.count = firsts.back();
    input.firsts = firsts.data();
  }
  const Size bytes = input.whole.count * input.whole.type->extent();
  if (bytes == 0) return false;
  if (bytes <= std::min(small_block * board->size, Board::tray_capacity))
    board_reduce_scatter(*board, input, call.receive, *call.op);
  else if (board->size <= most_ranks_for_rounds)
    board_reduce_scatter_in_rounds(*board, input, call.receive, *call.op, call.send.is_in_place());
  else
    return false;
  return true;
}

bool run_shared(CollectiveTeam& team, NumberedCall& turn, const Scan& call) {
  Board* board = whole_board_for(team, turn);
  if (!board || !fits_on_board(call.receive)) return false;
  const Size bytes = call.receive.size();
  if (board->size <= most_ranks_for_one_step && bytes * (board->size - 1) <= small_block)
    board_scan(*board, input_of(call), call.receive, *call.op, call.is_exclusive);
  else if ((board->size > 2 || !call.is_exclusive) && choose(team, Kind::scan, bytes) == Algorithm::pipeline)
    board_scan_in_chain(*board, input_of(call), call.receive, *call.op, call.is_exclusive);
  else
    return false;
  return true;
}

}  // namespace weft::coll
