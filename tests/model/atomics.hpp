// Included before each checked source. Inside namespace weft, `std::atomic` then names the checker's.
#pragma once

#include <bit>
#include <condition_variable>
#include <cstring>

#include "model/checker.hpp"

namespace weft::std {

using namespace ::std;

template <class T>
class atomic {
 public:
  static constexpr bool is_always_lock_free = true;

  atomic() = default;
  atomic(T value) : value_(value) {}
  atomic(const atomic&) = delete;

  T load(memory_order order = memory_order_seq_cst) const { return value_of(::model::load(word(), order)); }
  void store(T value, memory_order order = memory_order_seq_cst) {
    ::model::store(word(), bits_of(value), order);
  }
  operator T() const { return load(); }
  T operator=(T value) { return store(value), value; }

  bool compare_exchange_strong(T& expected, T value, memory_order order = memory_order_seq_cst) {
    uint64_t found = bits_of(expected);
    const bool is_done = ::model::compare_exchange(word(), found, bits_of(value), order);
    expected = value_of(found);
    return is_done;
  }
  // The checker derives the order of a failure from that of a success.
  bool compare_exchange_weak(T& expected, T value, memory_order order = memory_order_seq_cst,
                             memory_order = memory_order_relaxed) {
    return compare_exchange_strong(expected, value, order);
  }
  T exchange(T value, memory_order order = memory_order_seq_cst) {
    return modify([&](T) { return value; }, order);
  }
  T fetch_add(T value, memory_order order = memory_order_seq_cst) {
    return modify([&](T old) { return old + value; }, order);
  }
  T fetch_and(T value, memory_order order = memory_order_seq_cst) {
    return modify([&](T old) { return old & value; }, order);
  }

 private:
  static uint64_t bits_of(T value) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    return bits;
  }
  static T value_of(uint64_t bits) {
    T value;
    memcpy(&value, &bits, sizeof value);
    return value;
  }
  ::model::Word word() const { return {const_cast<T*>(&value_), sizeof value_}; }

  template <class Change>
  T modify(Change change, memory_order order) {
    T old = value_;
    while (!compare_exchange_strong(old, change(old), order)) continue;
    return old;
  }

  T value_{};
};

template <class T>
class atomic_ref {
 public:
  explicit atomic_ref(T& value) : word_(reinterpret_cast<atomic<T>&>(value)) {}

  T load(memory_order order) const { return word_.load(order); }
  void store(T value, memory_order order) const { word_.store(value, order); }

 private:
  atomic<T>& word_;
};

class mutex {
 public:
  bool try_lock() { return !is_held_.exchange(true, memory_order_acquire); }
  void lock() {
    while (!try_lock()) ::model::yield();
  }
  void unlock() { is_held_.store(false, memory_order_release); }

 private:
  atomic<bool> is_held_;
};

using condition_variable = condition_variable_any;

}  // namespace weft::std
