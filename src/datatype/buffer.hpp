// A buffer as MPI describes one: an address, a count and a datatype, and the kind of memory that it is in.
// Its "packed bytes" are its values in type-map order, without the gaps.
//
// The data is accessed only in these ways, each of which works for device memory too:
//   copying     copy_out(), copy_in(), copy(), and Cursor for a sequence of copies
//   reducing    Operation::apply() and Operation::accumulate()
//   in place    host_bytes(), which may return nothing; its callers then copy instead
#pragma once

#include "base/copy_bytes.hpp"
#include "datatype/datatype.hpp"

namespace weft {

// `length` > 0 packed bytes of a layout, from packed byte `offset` on.
struct LayoutSlice {
  const Layout& layout;
  const void* base;
  Size offset, length;
};

// Memory that only a driver can read and write, such as a GPU's. gpu/ implements this.
// Each copy is complete when its call returns. One that fails ends the job, as a bad host address does.
class Device {
 public:
  // The packed bytes are in host memory.
  virtual void copy_out(const LayoutSlice& from, std::byte* packed) = 0;
  virtual void copy_in(const LayoutSlice& to, const std::byte* packed) = 0;
  // They are in device memory, and do not overlap the slice.
  virtual void copy_out_to_device(const LayoutSlice& from, std::uintptr_t packed) = 0;
  virtual void copy_in_from_device(const LayoutSlice& to, std::uintptr_t packed) = 0;

 protected:
  ~Device() = default;
};

// Owns nothing. Send buffers use it too, and are then only read.
struct Buffer {
  void* base = nullptr;  // the origin of the datatype's displacements
  Size count = 0;
  const Datatype* type = &Datatype::byte();
  Device* device = nullptr;  // null for memory that the CPU loads from and stores to

  static Buffer of_bytes(const void* start, Size size) { return {const_cast<void*>(start), size}; }
  template <class T>
  static Buffer of(const T& value) {
    return of_bytes(&value, sizeof value);
  }

  // `length` elements, from element `first` on.
  Buffer elements(Size first, Size length) const {
    return {displace(base, first * type->extent()), length, type, device};
  }
  // The same memory described as MPI_BYTE.
  Buffer as_bytes() const {
    assert(is_contiguous());
    return {first_byte(), size(), &Datatype::byte(), device};
  }

  // The number of packed bytes.
  Size size() const { return count * type->size(); }
  // True if the packed bytes are one contiguous range of memory.
  bool is_contiguous() const {
    if (type->is_dense()) [[likely]]
      return true;
    return count <= 1 && type->is_contiguous();
  }
  // The lowest address of the first element, for comparing buffers and for naming memory to a peer.
  std::uintptr_t address() const { return reinterpret_cast<std::uintptr_t>(first_byte()); }

  // Packed bytes in place, for a transport, a system call or a special copy kernel. Nothing unless the buffer
  // is contiguous and in host memory.
  std::optional<MutableBytes> host_bytes(Size offset, Size length) const {
    if (!is_contiguous() || device) return std::nullopt;
    return mutable_bytes_at(displace(first_byte(), offset), length);
  }
  std::optional<MutableBytes> host_bytes() const { return host_bytes(0, size()); }

  // Copy `length` packed bytes, from `offset` on, to or from host memory that does not overlap the buffer.
  void copy_out(Size offset, std::byte* to, Size length) const {
    if (const auto run = host_bytes(offset, length)) [[likely]]
      return copy_bytes(to, run->data(), length);
    gather(offset, to, length);
  }
  void copy_in(Size offset, const std::byte* from, Size length) const {
    if (const auto run = host_bytes(offset, length)) [[likely]]
      return copy_bytes(run->data(), from, length);
    scatter(offset, from, length);
  }

  // Integer arithmetic, because the base is null for MPI_BOTTOM.
  static std::byte* displace(const void* base, Size offset) {
    return reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(base) + offset);
  }

 private:
  // Private, so that no caller can get a pointer to the data without asking host_bytes().
  std::byte* first_byte() const { return displace(base, type->true_lower_bound()); }
  void gather(Size offset, std::byte* to, Size length) const;
  void scatter(Size offset, const std::byte* from, Size length) const;
};

// Copies the first `size` packed bytes of `from` over those of `to`. Contiguous buffers may overlap.
void copy(const Buffer& from, const Buffer& to, Size size);

// In external32.cpp. The external form of a buffer is count * type->external32_size() bytes long.
void pack_external32(const Buffer& from, std::byte* to);
// Fills the first `size` packed bytes of `to`, which must end where a value does.
void unpack_external32(const std::byte* from, const Buffer& to, Size size);

}  // namespace weft
