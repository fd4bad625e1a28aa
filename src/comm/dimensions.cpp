// MPI_Dims_create.
#include <algorithm>
#include <climits>
#include <cmath>
#include <vector>

#include "base/error.hpp"
#include "comm/grid.hpp"

namespace weft {
namespace {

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
