#include "check/collectives.hpp"

#include <algorithm>

#include "base/checked.hpp"

namespace weft::check {
namespace {

Size element_of(const void* array, bool is_wide, int index) {
  if (!array) throw InvalidArgument();
  if (!is_wide) return static_cast<const int*>(array)[index];
  Size value = 0;
  std::memcpy(&value, static_cast<const Size*>(array) + index, sizeof value);
  return value;
}

}  // namespace

Collective::Collective(const CheckerHost& host, Invocation& call)
    : host_(host),
      call_(call),
      body_(call.row.body),
      comm_(*call.object<api::CommObject>(*call.row.find("comm")).engine),
      has_root_(call.row.find("root") != nullptr),
      root_(has_root_ ? call.number("root") : 0),
      is_root_(has_root_ && root_ == (comm_.is_inter() ? host.constants.root : comm_.rank)),
      is_member_(root_ >= 0) {
  if (comm_.is_revoked) throw InvalidArgument();
  if (root_ >= comm_.size() || (root_ < 0 && !comm_.is_inter())) throw InvalidArgument();
  if (body_ == "barrier" || (!is_root_ && !is_member_)) return;
  if (body_ == "bcast")
    read_broadcast();
  else if (call.row.find("op"))
    read_reduction();
  else if (body_.starts_with("neighbor"))
    read_neighborhood();
  else
    read_exchange();
}

void Collective::read_broadcast() {
  const Parameter& data = call_.row.parameters[0];
  shared_ = call_.buffer(data);
  call_.uses(shared_, data.name, !is_root_);
}

void Collective::read_reduction() {
  const Row& row = call_.row;
  if (!host_.operation(call_.word(*row.find("op")))) throw InvalidArgument();
  const Parameter& first = row.parameters[0];
  const Word type = row.find("datatype") ? call_.word(*row.find("datatype")) : call_.word(first, 3);
  Size input_count = 0, output_count = 0;
  if (const Parameter* counts = row.find("count[]")) {
    for (int rank = 0; rank < comm_.local_size(); ++rank)
      input_count = checked_add(input_count, element_of(call_.pointer(*counts), row.is_large, rank));
    output_count = element_of(call_.pointer(*counts), row.is_large, comm_.rank);
  } else {
    output_count = call_.word(first, 2);
    input_count = checked_multiply(output_count, body_ == "reduce_scatter_block" ? comm_.local_size() : 1);
  }

  // In every reduction the first two arguments are the input and the output.
  const bool has_no_prefix =
      comm_.rank == 0 && std::string_view(call_.call.name).find("xscan") != std::string_view::npos;
  const bool has_result = has_root_ ? is_root_ : !has_no_prefix;
  if (call_.is_in_place(first) && !comm_.is_inter() && (has_result || has_no_prefix)) {
    shared_ = call_.buffer(call_.pointer(first, 1), input_count, type);
    return call_.uses(shared_, "recvbuf", true);
  }
  if (is_member_)
    call_.uses(shared_ = call_.buffer(call_.pointer(first), input_count, type), "sendbuf", false);
  if (has_result) call_.uses(call_.buffer(call_.pointer(first, 1), output_count, type), "recvbuf", true);
}

void Collective::read_exchange() {
  const Parameter &sent = call_.row.parameters[0], &received = call_.row.parameters[1];
  const int size = comm_.size();
  const bool is_scatter = body_.starts_with("scatter");
  const bool may_be_in_place = !comm_.is_inter() && (is_root_ || !has_root_);
  const bool is_in_place = may_be_in_place && call_.is_in_place(is_scatter ? received : sent);
  const bool has_single = is_member_ && !is_in_place;
  if (is_scatter) {
    if (is_root_) send_ = read_blocks(sent, size, false);
    if (has_single) receive_ = read_blocks(received, size, true);
  } else {
    if (has_single) send_ = read_blocks(sent, size, !body_.starts_with("alltoall"));
    if (is_root_ || !has_root_) receive_ = read_blocks(received, size, false);
  }
  use(send_, sent);
  use(receive_, received);

  if (body_ == "allgatherv") {
    shared_ = {nullptr, 0, receive_[0].type};
    for (const Buffer& block : receive_.listed) shared_.count = checked_add(shared_.count, block.count);
  } else if (sent.kind == "lazy_data" && received.kind == "lazy_data") {
    shared_ = receive_.count > 0 ? receive_[0] : send_[0];
  } else {
    has_pairs_ = true;
    if (is_in_place && !has_root_) send_ = receive_;
  }
}

void Collective::read_neighborhood() {
  if (!comm_.topology) throw InvalidArgument();
  const auto read = [&](const Parameter& data, const std::vector<int>& ranks, bool is_one_for_all) {
    const Blocks given = read_blocks(data, static_cast<int>(ranks.size()), is_one_for_all);
    Blocks used{given.count};
    for (int i = 0; i < given.count; ++i) used.listed.push_back(ranks[i] == no_process ? Buffer() : given[i]);
    use(used, data);
    return used;
  };
  send_ =
      read(call_.row.parameters[0], comm_.topology->destinations, body_.starts_with("neighbor_allgather"));
  receive_ = read(call_.row.parameters[1], comm_.topology->sources, false);
}

Collective::Blocks Collective::read_blocks(const Parameter& data, int count, bool is_one_for_all) const {
  if (count == 0) return {};
  if (data.kind == "lazy_data") {
    const Buffer first = call_.buffer(data);
    checked_multiply(first.size(), count);  // throws if the call is going to
    return {count, first, is_one_for_all ? 0 : first.count};
  }
  const bool has_one_type = data.kind == "v_data";
  const bool has_wide_offsets = call_.row.is_large || data.kind == "wide_w_data";
  Blocks blocks{count};
  for (int i = 0; i < count; ++i) {
    const Size elements = element_of(call_.pointer(data, 1), call_.row.is_large, i);
    if (elements == 0 && !has_one_type) {  // its datatype may be null
      blocks.listed.emplace_back();
      continue;
    }
    const Handle handle =
        has_one_type ? call_.word(data, 3) : host_.handle_at(HandleKind::datatype, call_.pointer(data, 3), i);
    const Datatype* type = host_.datatype(handle);
    if (!type || (elements > 0 && call_.is_in_place(data))) throw InvalidArgument();
    const Size offset = checked_multiply(element_of(call_.pointer(data, 2), has_wide_offsets, i),
                                         has_one_type ? type->extent() : 1);
    blocks.listed.push_back(call_.buffer(Buffer::displace(call_.pointer(data), offset), elements, handle));
  }
  return blocks;
}

void Collective::use(const Blocks& blocks, const Parameter& data) {
  const bool is_written = data.direction == Parameter::Direction::out;
  if (blocks.count > 0 && blocks.listed.empty())
    call_.uses(blocks.first.elements(0, blocks.first.count + blocks.stride * (blocks.count - 1)), data.name,
               is_written);
  const std::size_t first = call_.buffers.size();
  for (const Buffer& block : blocks.listed) call_.uses(block, data.name, is_written);
  for (std::size_t i = first + 1; i + 1 < call_.buffers.size(); ++i) call_.buffers[i].is_inner_block = true;
}

void Collective::compare(Agreements& agreements, const Reporter& reporter) const {
  const std::optional<Agreements::Step> step = agreements.begin(comm_, call_.call);
  if (!step) return;
  agreements.share(*step, {shared_, root_});
  if (body_.starts_with("neighbor")) {
    compare_neighbors(agreements, *step);
  } else {
    if (send_.count > 0 && receive_.count > 0)
      compare_own_block(reporter, send_[comm_.rank], receive_[comm_.rank]);
    if (has_pairs_) compare_pairs(agreements, *step);
  }
  if (call_.row.request_position >= 0 || !reporter.looks_for(Fault::buffering)) return;
  agreements.wait(*step);
  if (has_root_ || body_ == "scan") host_.barrier(comm_);
}

void Collective::compare_own_block(const Reporter& reporter, const Buffer& sent,
                                   const Buffer& received) const {
  const std::optional<Fault> fault = sent.size() != received.size()
                                         ? Fault::types
                                         : TypeSignature::of(*sent.type, sent.size())
                                               .differs_from(TypeSignature::of(*received.type, sent.size()));
  if (fault && reporter.looks_for(*fault))
    reporter.report(
        *fault, call_.call,
        fmt::format("this rank sends {} to itself, but expects {}", amount_words(sent.size(), *sent.type),
                    amount_words(received.size(), *received.type)));
}

void Collective::compare_pairs(Agreements& agreements, const Agreements::Step& step) const {
  if (has_root_ && !is_root_)
    return send_.count > 0 ? agreements.send_block(step, root_, send_[0])
                           : agreements.expect_block(step, root_, receive_[0]);
  const bool is_scatter = body_.starts_with("scatter");
  for (int rank = 0; rank < comm_.size(); ++rank) {
    if (rank == comm_.rank) continue;
    if (!has_root_ || is_scatter) agreements.send_block(step, rank, send_[rank]);
    if (!is_scatter) agreements.expect_block(step, rank, receive_[rank]);
  }
}

// On a grid, what is sent down arrives from above. Elsewhere the blocks between two ranks pair up in order.
void Collective::compare_neighbors(Agreements& agreements, const Agreements::Step& step) const {
  const Topology& topology = *comm_.topology;
  const bool is_grid = topology.kind == Topology::Kind::cartesian;
  std::map<int, int> sent, expected;
  for (int i = 0; i < send_.count; ++i)
    if (const int rank = topology.destinations[i]; rank != no_process)
      agreements.send_block(step, rank, send_[i], is_grid ? i ^ 1 : sent[rank]++);
  for (int i = 0; i < receive_.count; ++i)
    if (const int rank = topology.sources[i]; rank != no_process)
      agreements.expect_block(step, rank, receive_[i], is_grid ? i : expected[rank]++);
}

}  // namespace weft::check
