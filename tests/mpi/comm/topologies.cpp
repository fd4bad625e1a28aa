// ranks: 1 6 7
#include <algorithm>
#include <climits>
#include <random>

#include "support.hpp"

namespace {

Ranks dims_for(int points, Ranks dims) {
  MPI_Dims_create(points, static_cast<int>(dims.size()), dims.data());
  return dims;
}

int kind_of(MPI_Comm comm) {
  int kind = 0;
  MPI_Topo_test(comm, &kind);
  return kind;
}

// The least difference between the first and the last of `count` falling factors.
int least_spread(int product, int count, int first = 0, int previous = INT_MAX) {
  if (count == 1) return product <= previous ? std::max(first, product) - product : INT_MAX;
  int least = INT_MAX;
  for (int factor = 1; factor <= std::min(product, previous); ++factor)
    if (product % factor == 0)
      least = std::min(least, least_spread(product / factor, count - 1, std::max(first, factor), factor));
  return least;
}

using Ends = std::vector<std::pair<int, int>>;  // rank and weight

Ends sorted_ends(const Ranks& ranks, const Ranks& weights) {
  Ends ends;
  for (std::size_t i = 0; i < ranks.size(); ++i) ends.emplace_back(ranks[i], weights[i]);
  std::sort(ends.begin(), ends.end());
  return ends;
}

}  // namespace

TEST(dimensions_are_as_close_as_they_can_be) {
  for (int points = 1 + test::rank; points <= 600; points += test::size)
    for (int count = 1; count <= 5; ++count) {
      const Ranks dims = dims_for(points, Ranks(count));
      CHECK(std::is_sorted(dims.rbegin(), dims.rend()));
      CHECK_EQ(std::accumulate(dims.begin(), dims.end(), 1, std::multiplies()), points);
      CHECK_EQ(dims.front() - dims.back(), least_spread(points, count));
    }
  CHECK(dims_for(72, {0, 3, 0}) == Ranks({6, 3, 4}));
  CHECK(dims_for(5040, Ranks(3)) == Ranks({21, 16, 15}));  // and not 20, 18, 14
  CHECK(dims_for(INT_MAX, {0, 0}) == Ranks({INT_MAX, 1}));
  CHECK_EQ(dims_for(2095133040, Ranks(12)).front(), 19);
  const ErrorsReturn errors;
  int dims[] = {0, 3};
  CHECK_ERROR(MPI_Dims_create(7, 2, dims), MPI_ERR_DIMS);
}

TEST(a_grid_knows_its_neighbours_and_its_rows) {
  const int columns = std::min(test::size, 3);
  const int rows = test::size / columns;
  const Ranks dims{rows, 1, columns};
  const Ranks periods{0, 0, 1};
  MPI_Comm grid = MPI_COMM_NULL;
  int answer = 0;
  MPI_Cart_create(MPI_COMM_WORLD, 3, dims.data(), periods.data(), 1, &grid);
  MPI_Cart_map(MPI_COMM_WORLD, 3, dims.data(), periods.data(), &answer);
  CHECK_EQ(answer, grid == MPI_COMM_NULL ? MPI_UNDEFINED : rank_in(grid));
  CHECK((grid == MPI_COMM_NULL) == (test::rank >= rows * columns));
  if (grid == MPI_COMM_NULL) return;

  const int row = test::rank / columns;
  const int column = test::rank % columns;
  Ranks got_dims(3), got_periods(3), coords(3);
  MPI_Cart_get(grid, 3, got_dims.data(), got_periods.data(), coords.data());
  CHECK(got_dims == dims && got_periods == periods && coords == Ranks({row, 0, column}));
  MPI_Cart_coords(grid, rows * columns - 1, 3, coords.data());
  CHECK(coords == Ranks({rows - 1, 0, columns - 1}));
  coords = {0, 0, -1};
  MPI_Cart_rank(grid, coords.data(), &answer);
  CHECK_EQ(answer, columns - 1);

  int source = 0;
  MPI_Cart_shift(grid, 0, 1, &source, &answer);
  CHECK_EQ(source, row == 0 ? MPI_PROC_NULL : test::rank - columns);
  CHECK_EQ(answer, row == rows - 1 ? MPI_PROC_NULL : test::rank + columns);
  MPI_Cart_shift(grid, 2, 4 * columns + 1, &source, &answer);
  CHECK_EQ(answer, row * columns + (column + 1) % columns);

  MPI_Comm made = MPI_COMM_NULL;
  MPI_Cart_sub(grid, Ranks{1, 1, 0}.data(), &made);
  MPI_Cartdim_get(made, &answer);
  CHECK_EQ(answer, 2);
  expect_reaches(
      made, world_ranks_where([&](int rank) { return rank < rows * columns && rank % columns == column; }));
  MPI_Cart_sub(grid, Ranks{1, 0, 1}.data(), &made);
  expect_reaches(made, members(group_of(grid)));
  MPI_Cart_sub(grid, Ranks{0, 0, 0}.data(), &made);
  MPI_Cartdim_get(made, &answer);
  CHECK_EQ(answer, 0);
  expect_reaches(made, {test::rank});
  MPI_Comm_dup(grid, &made);
  CHECK_EQ(kind_of(made), MPI_CART);
  MPI_Comm_free(&made);
  MPI_Comm_free(&grid);
}

TEST(a_graph_gives_back_its_edges) {
  Ranks ends, edges;
  for (int node = 0; node < test::size; ++node) {
    edges.insert(edges.end(), {(node + 1) % test::size, (node + test::size - 1) % test::size});
    ends.push_back(2 * node + 2);
  }
  MPI_Comm ring = MPI_COMM_NULL;
  int nodes = 0;
  int count = 0;
  MPI_Graph_create(MPI_COMM_WORLD, test::size, ends.data(), edges.data(), 0, &ring);
  MPI_Graph_map(MPI_COMM_WORLD, test::size, ends.data(), edges.data(), &count);
  CHECK(kind_of(ring) == MPI_GRAPH && count == rank_in(ring));
  MPI_Graphdims_get(ring, &nodes, &count);
  Ranks got_ends(nodes), got_edges(count);
  MPI_Graph_get(ring, nodes, count, got_ends.data(), got_edges.data());
  CHECK(got_ends == ends && got_edges == edges);
  MPI_Graph_neighbors_count(ring, 0, &count);
  Ranks neighbours(count);
  MPI_Graph_neighbors(ring, 0, count, neighbours.data());
  CHECK(neighbours == Ranks({edges[0], edges[1]}));
  MPI_Comm_free(&ring);
}

TEST(edges_that_anyone_names_reach_both_ends) {
  std::mt19937 random(4);
  for (int round = 0; round < 10; ++round) {
    Ranks from, to, weights, sources, source_weights, destinations, destination_weights;
    for (int weight = 0; weight < 5 * round; ++weight) {
      const auto any_rank = [&] { return static_cast<int>(random() % test::size); };
      const int author = any_rank(), source = any_rank(), destination = any_rank();
      if (author == test::rank) from.push_back(source), to.push_back(destination), weights.push_back(weight);
      if (destination == test::rank) sources.push_back(source), source_weights.push_back(weight);
      if (source == test::rank) destinations.push_back(destination), destination_weights.push_back(weight);
    }
    MPI_Comm graph = MPI_COMM_NULL;
    MPI_Dist_graph_create(MPI_COMM_WORLD, static_cast<int>(from.size()), from.data(),
                          Ranks(from.size(), 1).data(), to.data(),
                          from.empty() ? MPI_WEIGHTS_EMPTY : weights.data(), MPI_INFO_NULL, 0, &graph);
    int in = 0, out = 0, is_weighted = 0;
    MPI_Dist_graph_neighbors_count(graph, &in, &out, &is_weighted);
    Ranks got_in(in), in_weights(in), got_out(out), out_weights(out);
    MPI_Dist_graph_neighbors(graph, in, got_in.data(), in_weights.data(), out, got_out.data(),
                             out_weights.data());
    CHECK(is_weighted && sorted_ends(got_in, in_weights) == sorted_ends(sources, source_weights));
    CHECK(sorted_ends(got_out, out_weights) == sorted_ends(destinations, destination_weights));

    // Parallel edges are in the same order at both ends.
    Ranks heard(in);
    MPI_Neighbor_alltoall(out_weights.data(), 1, MPI_INT, heard.data(), 1, MPI_INT, graph);
    CHECK(heard == in_weights);
    MPI_Comm_free(&graph);
  }
}

TEST(adjacent_edges_keep_their_order) {
  const Ranks around{(test::rank + 1) % test::size, (test::rank + test::size - 1) % test::size};
  MPI_Comm graph = MPI_COMM_NULL;
  MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 2, around.data(), MPI_UNWEIGHTED, 2, around.data(),
                                 MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
  Ranks sources(2), destinations(2);
  MPI_Dist_graph_neighbors(graph, 2, sources.data(), MPI_UNWEIGHTED, 2, destinations.data(), MPI_UNWEIGHTED);
  CHECK(kind_of(graph) == MPI_DIST_GRAPH && sources == around && destinations == around);
  MPI_Comm_free(&graph);
}

TEST(bad_topologies_are_refused) {
  const ErrorsReturn errors;
  MPI_Comm made = MPI_COMM_NULL;
  const int huge[] = {INT_MAX, INT_MAX, INT_MAX};
  const int one = 1;
  int answer = 0;
  CHECK_EQ(kind_of(MPI_COMM_WORLD), MPI_UNDEFINED);
  CHECK_ERROR(MPI_Cartdim_get(MPI_COMM_WORLD, &answer), MPI_ERR_TOPOLOGY);
  CHECK_ERROR(MPI_Cart_create(MPI_COMM_WORLD, 3, huge, huge, 0, &made), MPI_ERR_ARG);
  CHECK_ERROR(MPI_Graph_create(MPI_COMM_WORLD, 1, &one, &one, 0, &made), MPI_ERR_ARG);
  CHECK_ERROR(MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &test::rank, &one, &test::size, MPI_UNWEIGHTED,
                                    MPI_INFO_NULL, 0, &made),
              MPI_ERR_RANK);
}
