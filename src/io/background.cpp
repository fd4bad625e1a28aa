#include "io/background.hpp"

#include "p2p/endpoint.hpp"

namespace weft::io {
namespace {

class BackgroundAccess final : public Request, Task {
 public:
  BackgroundAccess(FileContext& file, Access& access) : file_(&file), access_(&access) {
    ++file.background_accesses;
    file.endpoint.progress.schedule(*this);
  }
  ~BackgroundAccess() override {
    if (!is_linked()) return;
    unlink();
    --file_->background_accesses;
  }

 private:
  void describe(WaitRecord&) const override {}
  bool may_run_in_background() const override { return true; }

  void run() override {
    try {
      status.bytes = access_->finish(access_->transfer_independently(file_->storage));
    } catch (...) {
      set_error(current_error());
    }
    --file_->background_accesses;
    complete();
  }

  const Ref<FileContext> file_;
  const Ref<Access> access_;
};

}  // namespace

RequestPtr start_in_background(FileContext& file, Access& access) {
  return RequestPtr(new (file.endpoint.pool) BackgroundAccess(file, access));
}

void await_background(FileContext& file) {
  struct NeedsNoRank final : Waitable {
    void describe(WaitRecord&) const override {}
  };
  file.endpoint.progress.wait_until(NeedsNoRank(), [&] { return file.background_accesses == 0; });
}

}  // namespace weft::io
