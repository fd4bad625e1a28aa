// The module's entry. It follows each thread's calls, and passes each call to the checks that concern it.
#include "api/checker.hpp"

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "check/collectives.hpp"
#include "check/messages.hpp"
#include "check/objects.hpp"
#include "check/windows.hpp"

namespace weft::check {
namespace {

void* (*library_new)(std::size_t) = std::malloc;
void (*library_delete)(void*) = std::free;

// A call that has been entered and not left.
struct OpenCall : Invocation {
  using Invocation::Invocation;

  BusyBuffers::Held held;
  bool is_checked = false;  // its arguments could be read
};

// MPI_Pack and MPI_Unpack are left out, since callbacks use them on the buffers of a collective.
bool communicates(const Row& row) {
  return row.is_collective || row.find("dest") || row.find("source") || row.find("message") ||
         row.find("file") || row.find("target") || row.find("target_buffer");
}

class Checker final : public api::Checker {
 public:
  explicit Checker(const CheckerHost& host) : host_(host) {}

  void on_enter(const Call& made, const char* row, std::span<const Word> arguments) noexcept override {
    guarded([&] {
      OpenCall& call = open(made, row, arguments);
      if (call.row.is_query) return;
      call.call.site = watch::skip_bindings(LoadedModules::current().all, made.site);
      before(call);
    });
  }

  void on_leave() noexcept override {
    const std::unique_ptr<OpenCall> call = close();
    if (call && !call->row.is_query) guarded([&] { after(*call); });
  }

  void on_error() noexcept override {
    if (OpenCall* call = current()) call->has_failed = true;
  }

  void on_finalize() override {
    guarded([&] {
      const Call latest = host_.state.progress().trail().recent(0);  // unless a callback has made calls
      if (std::string_view(latest.name) == "MPI_Finalize") check_thread(latest, nullptr);
      objects_.check_all_complete();
      agreements_.wait_for_all();
      objects_.report_leaks();
    });
  }

  std::optional<SendOrder> on_send(const SendRequest& request) override {
    OpenCall* call = current();
    return call ? messages_.on_send(*call, request) : std::nullopt;
  }

  void on_match(const ReceiveRequest& request, ProcessId sender, const Status& message) override {
    guarded([&] { messages_.on_match(request, sender, message); });
  }

  void on_note(ProcessId sender, Bytes note) override {
    switch (read_note<NoteKind>(note)) {
      case NoteKind::label: return labels_.on_definition(sender, note);
      case NoteKind::collective: return agreements_.on_note(note);
      case NoteKind::access: return windows_.on_note(sender, note);
    }
  }

 private:
  // An Error means an invalid argument or a lost peer, which the call itself raises.
  template <class Work>
  void guarded(const Work& work) noexcept {
    try {
      work();
    } catch (const InvalidArgument&) {
    } catch (const Error&) {
    } catch (const std::exception& failure) {
      host_.end_job(fmt::format("the checker has failed: {}", failure.what()), /*add_place=*/false);
    }
  }

  OpenCall& open(const Call& made, const char* row, std::span<const Word> arguments) {
    const std::lock_guard lock(calls_mutex_);
    auto call = std::make_unique<OpenCall>(host_, rows_.try_emplace(made.name, made.name, row).first->second,
                                           made, arguments);
    const OpenCall* concurrent = nullptr;
    for (const auto& other : calls_) {
      call->is_nested |= other->thread == call->thread;
      if (other->thread != call->thread && !is_for_any_thread(other->row)) concurrent = other.get();
    }
    if (!is_for_any_thread(call->row)) check_thread(made, concurrent);
    return *calls_.emplace_back(std::move(call));
  }

  OpenCall* current() {
    const std::lock_guard lock(calls_mutex_);
    const auto found = innermost();
    return found == calls_.rend() ? nullptr : found->get();
  }

  std::unique_ptr<OpenCall> close() {
    const std::lock_guard lock(calls_mutex_);
    const auto found = innermost();
    if (found == calls_.rend()) return nullptr;
    std::unique_ptr<OpenCall> call = std::move(*found);
    calls_.erase(std::next(found).base());
    return call;
  }

  std::vector<std::unique_ptr<OpenCall>>::reverse_iterator innermost() {
    return std::find_if(calls_.rbegin(), calls_.rend(),
                        [](const auto& call) { return call->thread == std::this_thread::get_id(); });
  }

  static bool is_for_any_thread(const Row& row) {
    return row.body == "query_thread" || row.body == "is_thread_main";
  }

  void check_thread(const Call& call, const OpenCall* concurrent) const {
    api::State& state = host_.state;
    if (!reporter_.looks_for(Fault::threads) || !state.world || state.progress().has_concurrent_callers())
      return;
    const auto report = [&](const std::string& words) {
      reporter_.report(Fault::threads, {call.name, watch::skip_bindings(watch::loaded_modules(), call.site)},
                       words);
    };
    if (state.thread_level == host_.constants.thread_serialized) {
      if (concurrent)
        report(fmt::format("another thread is in the {}, but the thread level is MPI_THREAD_SERIALIZED",
                           describe(concurrent->call)));
    } else if (std::this_thread::get_id() != state.main_thread) {
      report(fmt::format(
          "this is not the thread that initialized MPI, and the thread level is {}",
          state.thread_level == host_.constants.thread_single ? "MPI_THREAD_SINGLE" : "MPI_THREAD_FUNNELED"));
    }
  }

  void before(OpenCall& call) {
    const Row& row = call.row;
    objects_.before(call);
    std::optional<Collective> collective;
    if (row.is_collective) {
      collective.emplace(host_, call);
    } else if (row.find("win")) {
      windows_.before(call);
    } else if (row.find("data")) {
      read_data_arguments(call, host_.constants);
    } else if (const Parameter* freed = row.find("comm", Parameter::Direction::inout)) {
      call.freed = call.object<api::CommObject>(*freed).engine->context;
    }

    for (const BufferArgument& buffer : call.buffers)
      if (!buffer.buffer.device) memory_.check(buffer, call.call);
    if (communicates(row) && !row.is_persistent && !call.is_nested) {
      call.held = busy_.hold(call.buffers, call.call, call.call);
      if (row.request_position >= 0 && !row.find("win")) busy_.watch(call.held);
      if (row.request_position >= 0 && row.find("source")) busy_.watch_until_match(call.held);
    }
    if (collective) collective->compare(agreements_, reporter_);
    call.is_checked = true;
  }

  void after(OpenCall& call) {
    objects_.release_completed(call);
    if (call.has_failed) return;
    if (call.freed) agreements_.forget(*call.freed);
    if (call.row.find("win")) {
      if (call.is_checked) windows_.after(call, call.held);
      call.held.clear();
    }
    objects_.add_new(call, call.held);
  }

  const CheckerHost& host_;
  const Reporter reporter_{host_};
  Labels labels_{host_};
  MemoryCheck memory_{reporter_};
  BusyBuffers busy_{reporter_};
  Agreements agreements_{host_, reporter_, labels_};
  Messages messages_{host_, reporter_, labels_, busy_};
  Windows windows_{host_, reporter_, labels_, agreements_, busy_, memory_};
  Objects objects_{host_, reporter_, busy_};

  // Below MPI_THREAD_MULTIPLE the process lock does not keep threads apart, so these have their own.
  std::mutex calls_mutex_;
  std::unordered_map<const char*, Row> rows_;  // by the call's name
  std::vector<std::unique_ptr<OpenCall>> calls_;
};

}  // namespace
}  // namespace weft::check

// The module allocates as the library does, so that either can free what the other has made.
void* operator new(std::size_t bytes) { return weft::check::library_new(bytes); }
void operator delete(void* memory) noexcept { weft::check::library_delete(memory); }
void operator delete(void* memory, std::size_t) noexcept { weft::check::library_delete(memory); }

weft::api::Checker* weft_make_checker(weft::api::CheckerHost& host) {
  weft::check::library_new = host.allocate;
  weft::check::library_delete = host.release;
  return new weft::check::Checker(host);
}
