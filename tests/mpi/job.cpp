// Jobs that own MPI, or end badly. Run as: job own-mpi | returns-early | dies
#include <csignal>
#include <future>
#include <iostream>

#include <tilewright/mpi.hpp>
#include <tilewright/tilewright.hpp>

namespace tw = tilewright;

namespace {

// Rotates 0 to 99 by ten places, calling `on_step` after each.
bool rotates(const tw::Ranks& ranks, const std::function<void()>& on_step) {
  tw::Graph graph;
  const tw::Tensor u = graph.variable("u", tw::i64, {100});
  const tw::Program step = tw::assign(u, tw::shift(u, {1}, tw::Boundary::periodic()));
  graph.add_program("main", {tw::assign(u, tw::iota({100}, 0)),
                             tw::repeat(10, {step, tw::to_host("step", u[0])})});
  tw::Engine engine(graph, {.ranks = ranks});
  engine.connect<tw::Index>("step", [&](std::span<tw::Index>) { on_step(); });
  engine.run();
  return engine.item<tw::Index>(u[95]) == 5;
}

bool refuses_another_thread(const tw::Ranks& ranks) {
  try {
    std::async(std::launch::async, [&] { rotates(ranks, [] {}); }).get();
  } catch (const tw::Error& error) {
    return std::string_view(error.what()).find("MPI_THREAD_SERIALIZED") != std::string_view::npos;
  }
  return false;
}

// Even and odd ranks each run the graph, on communicators that are freed first.
int own_mpi() {
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
  const tw::Ranks ranks = tw::ranks_of(half);
  MPI_Comm_free(&half);
  bool is_right =
      ranks.rank() == rank / 2 && refuses_another_thread(ranks) && rotates(ranks, [] {});
  is_right = tw::Ranks::world().rank() == rank && is_right;
  int is_finalized = 0;
  MPI_Finalized(&is_finalized);
  MPI_Finalize();
  return is_right && is_finalized == 0 ? 0 : 1;
}

int returns_early() {
  const tw::Ranks world = tw::Ranks::world();
  if (world.rank() == 1) return 0;
  try {
    rotates(world, [] {});
  } catch (const tw::Error& error) {
    std::cout << error.what() << '\n';
    return std::string_view(error.what()).find("rank 1 has ended") == std::string_view::npos ? 1
                                                                                             : 0;
  }
  return 1;
}

int dies() {
  const tw::Ranks world = tw::Ranks::world();
  rotates(world, [&] {
    if (world.rank() == 1) std::raise(SIGKILL);
  });
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view job = argc == 2 ? argv[1] : "";
  if (job == "own-mpi") return own_mpi();
  if (job == "returns-early") return returns_early();
  return job == "dies" ? dies() : 2;
}
