#include "io/agreement.hpp"

namespace weft::io {

struct ErrorReport {
  ErrorClass error_class;
  char message[508];
};

void DeferredError::attempt(FunctionRef<void()> work) {
  if (error_) return;
  try {
    work();
  } catch (const std::exception&) {
    error_ = current_error();
  }
}

coll::Steps agree(coll::Context context, const DeferredError* deferred, CommonArgument common) {
  const std::optional<Error>& own = deferred->error();
  // The maximum of ~x is ~(the minimum of x), so one reduction finds both extremes.
  std::array<Size, 3> greatest{~Size{own ? context.rank : context.size}, common.value, ~common.value};
  const coll::Allreduce compare{
      coll::in_place, {greatest.data(), 3, &Datatype::predefined(TypeId::mpi_int64_t)}, OpId::max};
  co_await coll::steps(context, compare);
  const auto first_to_fail = static_cast<int>(~greatest[0]);
  if (first_to_fail == context.size) {
    if (greatest[1] == ~greatest[2]) co_return;
    fail(ErrorClass::not_same, "{} must be the same on all ranks of {}, but is not", common.name,
         context.team.label());
  }

  ErrorReport report{};
  if (own) {
    report.error_class = own->error_class();
    own->message().copy(report.message, sizeof report.message - 1);
  }
  const coll::Broadcast share_report{Buffer::of(report), first_to_fail};
  co_await coll::steps(context, share_report);
  deferred->throw_if_failed();
  fail(report.error_class, "{} (on rank {} of the file)", std::string(report.message), first_to_fail);
}

void agree(CollectiveTeam& team, const DeferredError& deferred, CommonArgument common) {
  coll::run_composite(team, [&](coll::Context context) { return agree(context, &deferred, common); });
}

}  // namespace weft::io
