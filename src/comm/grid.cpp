#include "comm/grid.hpp"

#include <algorithm>
#include <climits>
#include <cmath>

#include "comm/groups.hpp"

namespace weft {
namespace {

int wrap_around(Size coordinate, int length) {
  return static_cast<int>((coordinate % length + length) % length);
}

// Appends to `to` the sub-grid that spans `axes` from rank `origin`, one row at a time.
void append_slab(Group& to, const Group& from, const Grid& grid, std::span<const int> axes, int origin) {
  if (axes.empty()) return to.append(from.at(origin));
  const int stride = grid.stride_of(axes.front());
  const int length = grid.axes[axes.front()].length;
  if (axes.size() == 1) return append_ranks(to, from, origin, stride, length);
  for (int i = 0; i < length; ++i) append_slab(to, from, grid, axes.subspan(1), origin + i * stride);
}

// The helpers from here on are for balance_dimensions.
std::vector<int> divisors_of(int number) {
  std::vector<int> divisors;
  for (int divisor = 1; divisor <= number / divisor; ++divisor) {
    if (number % divisor != 0) continue;
    divisors.push_back(divisor);
    if (divisor != number / divisor) divisors.push_back(number / divisor);
  }
  std::sort(divisors.begin(), divisors.end());
  return divisors;
}

// Branch and bound over non-increasing sequences of factors. The spread is the first factor minus the last.
class FactorSearch {
 public:
  FactorSearch(int product, Size count) : divisors_(divisors_of(product)) {
    extend(product, count);
    best_.resize(count, 1);
  }

  const std::vector<int>& best() const { return best_; }

 private:
  void extend(int rest, Size count) {
    if (rest == 1) return consider(count > 0);
    if (count == 0) return;
    // The next factor is at least the geometric mean of those left, and the last factor is at most that mean.
    const int mean_floor = static_cast<int>(std::pow(rest, 1.0 / static_cast<double>(count)) + 1e-6);
    for (const int factor : divisors_) {
      if (factor < std::max(mean_floor, 2) || rest % factor != 0) continue;
      if (!factors_.empty() && factor > factors_.back()) return;
      if ((factors_.empty() ? factor : factors_.front()) - mean_floor > best_spread_) return;
      factors_.push_back(factor);
      extend(rest / factor, count - 1);
      factors_.pop_back();
    }
  }

  void consider(bool ends_in_ones) {
    if (factors_.empty()) return;
    const int spread = factors_.front() - (ends_in_ones ? 1 : factors_.back());
    if (spread > best_spread_ || (spread == best_spread_ && !has_longer_short_sides())) return;
    best_spread_ = spread;
    best_ = factors_;
  }

  // Breaks a tie in spread. Fewer factors mean more sides of length 1.
  bool has_longer_short_sides() const {
    if (factors_.size() != best_.size()) return factors_.size() > best_.size();
    return std::lexicographical_compare(best_.rbegin(), best_.rend(), factors_.rbegin(), factors_.rend());
  }

  const std::vector<int> divisors_;
  std::vector<int> factors_;
  std::vector<int> best_;
  int best_spread_ = INT_MAX;
};

}  // namespace

Grid::Grid(std::vector<Axis> grid_axes, int own_rank)
    : Topology(Kind::cartesian), axes(std::move(grid_axes)) {
  for (int axis = 0; axis < std::ssize(axes); ++axis)
    for (const int step : {-1, 1}) sources.push_back(neighbour(own_rank, axis, step));
  destinations = sources;
}

std::vector<int> Grid::coordinates_of(int rank) const {
  std::vector<int> coordinates(axes.size());
  for (std::size_t axis = axes.size(); axis-- > 0; rank /= axes[axis].length)
    coordinates[axis] = rank % axes[axis].length;
  return coordinates;
}

int Grid::rank_at(std::span<const int> coordinates) const {
  assert(coordinates.size() == axes.size());
  int rank = 0;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    const int length = axes[axis].length;
    const int coordinate = wrap_around(coordinates[axis], length);
    if (coordinate != coordinates[axis] && !axes[axis].is_periodic)
      fail(ErrorClass::arg, "coordinate {} is {}, but that dimension goes from 0 to {} and is not periodic",
           axis, coordinates[axis], length - 1);
    rank = rank * length + coordinate;
  }
  return rank;
}

int Grid::neighbour(int rank, int axis, Size steps) const {
  const int stride = stride_of(axis);
  const int here = rank / stride % axes[axis].length;
  const int there = wrap_around(here + steps, axes[axis].length);
  if (there != here + steps && !axes[axis].is_periodic) return no_process;
  return rank + (there - here) * stride;
}

int Grid::stride_of(int axis) const {
  int stride = 1;
  for (std::size_t later = axis + 1; later < axes.size(); ++later) stride *= axes[later].length;
  return stride;
}

int checked_grid_size(std::span<const Grid::Axis> axes, int processes) {
  Size points = 1;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis].length <= 0)
      fail(ErrorClass::dims, "dimension {} has a length of {}, which is not positive", axis,
           axes[axis].length);
    points *= axes[axis].length;
    if (points > processes)
      fail(ErrorClass::arg, "the grid has at least {} points, but the communicator has only {} processes",
           points, processes);
  }
  return static_cast<int>(points);
}

CommunicatorRef create_grid(Communicator& parent, std::vector<Grid::Axis> axes) {
  const int points = checked_grid_size(axes, parent.size());
  parent.synchronize();
  CommunicatorRef made = parent.first_ranks(points);
  if (made) made->topology = make_ref<Grid>(std::move(axes), made->rank);
  return made;
}

CommunicatorRef create_subgrid(Communicator& parent, const std::vector<bool>& kept) {
  assert(parent.topology && parent.topology->kind == Topology::Kind::cartesian);
  const auto& grid = static_cast<const Grid&>(*parent.topology);
  std::vector<int> corner = grid.coordinates_of(parent.rank);
  std::vector<Grid::Axis> axes;
  std::vector<int> spanning;  // axes of length 1 add no points
  for (int axis = 0; axis < std::ssize(grid.axes); ++axis) {
    if (!kept[axis]) continue;
    corner[axis] = 0;
    axes.push_back(grid.axes[axis]);
    if (grid.axes[axis].length > 1) spanning.push_back(axis);
  }

  parent.synchronize();
  const int origin = grid.rank_at(corner);
  auto members = make_ref<Group>();
  append_slab(*members, *parent.group, grid, spanning, origin);
  CommunicatorRef made =
      Communicator::among(parent.endpoint, members, derive_context(parent.next_context(), origin));
  made->topology = make_ref<Grid>(std::move(axes), made->rank);
  return made;
}

void balance_dimensions(int points, std::span<int> lengths) {
  if (points < 1) fail(ErrorClass::arg, "a grid cannot have {} points", points);
  int rest = points;
  for (const int length : lengths) {
    if (length < 0) fail(ErrorClass::dims, "a dimension cannot have a length of {}", length);
    if (length == 0) continue;
    if (rest % length != 0)
      fail(ErrorClass::dims, "the dimensions that are given do not divide {} points", points);
    rest /= length;
  }
  const Size unset = std::count(lengths.begin(), lengths.end(), 0);
  if (unset == 0 && rest != 1)
    fail(ErrorClass::dims, "the dimensions that are given make {} points, not {}", points / rest, points);

  const FactorSearch search(rest, unset);
  auto factor = search.best().begin();
  for (int& length : lengths)
    if (length == 0) length = *factor++;
}

}  // namespace weft
