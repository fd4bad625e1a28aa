#include "p2p/protocol.hpp"

namespace weft {

Protocol choose_protocol(const Limits& limits, const NodePolicy& policy, Size size, const SendSide& sender,
                         const ReceiveSide& receiver) {
  if (sender.may_buffer && fits_eager(limits, size, sender.is_contiguous))
    return sender.has_credit ? Protocol::eager : Protocol::deferred_eager;
  if (sender.is_on_gpu && receiver.is_contiguous && limits.prefers_direct(size)) return Protocol::put;
  if (!sender.is_contiguous || !receiver.is_contiguous) return Protocol::stream;
  if (size <= limits.eager && size < policy.single_copy_short_min) return Protocol::stream;

  // A copy by the CPU is left to the end that waits, unless it is long and the other end can help at once.
  const bool is_parallel = copies_in_parallel(limits, policy);
  const bool has_help = is_parallel && receiver.sees_sender_serve && size >= policy.helped_copy_min;
  if (limits.copies_by_cpu && receiver.sees_sender_compute && !has_help) return Protocol::get;
  if (limits.copies_by_cpu && receiver.is_computing && !sender.is_one_of_many) return Protocol::put;

  // With a core at each end, the two copies of a stream run side by side. They beat a single copy if the
  // sender has the data cached.
  if (!limits.prefers_direct(size) || (is_parallel && sender.is_forwarded && !receiver.is_sending))
    return Protocol::stream;

  // An adapter copies by itself. A copy by the CPU is left to the end that has less else to do.
  if (!limits.copies_by_cpu || sender.is_one_of_many) return Protocol::get;
  if (receiver.is_one_of_many) return Protocol::put;
  if (is_parallel && size >= policy.split_copy_min && !receiver.is_sending) return Protocol::split_copy;
  return Protocol::get;
}

}  // namespace weft
