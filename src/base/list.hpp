// An intrusive doubly linked list: the links are in the elements, so queueing allocates nothing.
#pragma once

#include <cassert>
#include <utility>

#include "base/types.hpp"

namespace weft {

// The links of an element. Derive from one Hook for each list that the element can be in at the same time;
// `Tag` tells the hooks apart.
template <class Tag = void>
class Hook : NonMovable {
 public:
  bool is_linked() const { return next_ != nullptr; }
  void unlink() {
    assert(is_linked());
    previous_->next_ = next_;
    next_->previous_ = previous_;
    next_ = nullptr;
  }

 private:
  template <class, class>
  friend class List;

  Hook* next_ = nullptr;
  Hook* previous_ = nullptr;
};

// Does not own its elements.
template <class T, class Tag = void>
class List : NonMovable {
  using Node = Hook<Tag>;

 public:
  class Iterator {
   public:
    explicit Iterator(Node* node) : node_(node) {}
    T& operator*() const { return static_cast<T&>(*node_); }
    Iterator& operator++() {
      node_ = node_->next_;
      return *this;
    }
    Iterator operator++(int) { return Iterator(std::exchange(node_, node_->next_)); }
    bool operator==(const Iterator&) const = default;

   private:
    Node* node_;
  };

  List() { sentinel_.next_ = sentinel_.previous_ = &sentinel_; }

  bool empty() const { return sentinel_.next_ == &sentinel_; }
  T& front() const { return static_cast<T&>(*sentinel_.next_); }
  T& back() const { return static_cast<T&>(*sentinel_.previous_); }
  Iterator begin() const { return Iterator(sentinel_.next_); }
  Iterator end() const { return Iterator(&sentinel_); }

  void push_back(T& element) { insert_after(*sentinel_.previous_, element); }
  void push_front(T& element) { insert_after(sentinel_, element); }
  T& pop_front() {
    T& first = front();
    remove(first);
    return first;
  }
  static void remove(T& element) { static_cast<Node&>(element).unlink(); }
  // True if `element` is in any list of this `Tag`.
  static bool holds(const T& element) { return static_cast<const Node&>(element).is_linked(); }

 private:
  static void insert_after(Node& previous, Node& node) {
    assert(!node.is_linked());
    node.previous_ = &previous;
    node.next_ = previous.next_;
    previous.next_->previous_ = &node;
    previous.next_ = &node;
  }

  mutable Node sentinel_;  // the list is a ring through this node
};

}  // namespace weft
