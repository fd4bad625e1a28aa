// Reduction operations.

#include "api/body.hpp"

namespace weft::api::calls {
namespace {

class UserOperation final : public Operation {
 public:
  UserOperation(State& state, UserFunction function, bool is_commutative)
      : Operation(is_commutative), state_(state), function_(std::move(function)) {}

 private:
  void call(const void* in, void* inout, Size count, const Datatype& type) const override {
    const ScopedTypeHandle scoped(state_, type);
    for (Size done = 0; done < count; done += std::min(count - done, function_.max_count))
      state_.call_user([&] {
        const Size skip = done * type.extent();
        function_.call(Buffer::displace(in, skip), Buffer::displace(inout, skip),
                       std::min(count - done, function_.max_count), scoped.handle());
      });
  }

  State& state_;
  const UserFunction function_;
};

}  // namespace

void op_create(State& state, const UserFunction& function, bool is_commutative, Out<OpObject> op) {
  op = make_ref<OpObject>(make_ref<UserOperation>(state, function, is_commutative));
}

void op_free(State&, InOut<OpObject> op) { op.free(); }

void op_commutative(State&, const Operation& op, int& is_commutative) {
  is_commutative = op.is_commutative();
}

void reduce_local(State& state, const DataPair& data, const Operation& op) {
  const Buffer in = data.input.checked(state), inout = data.output.checked(state);
  op.check(*in.type);
  if (in.base && in.base == inout.base && in.size() > 0)
    fail(ErrorClass::buffer, "inbuf and inoutbuf are the same buffer");
  const OperationRef kept(&op);
  op.apply(in, inout, inout);
}

}  // namespace weft::api::calls
