// What only a job of two or more ranks can show. tests/mpi runs this suite under mpirun.
#include <boost/test/unit_test.hpp>

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

#include "graph/node/node.hpp"
#include "runtime/comm/communicator.hpp"
#include "tests/support/checks.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

struct Job {
  Ranks world = Ranks::world();
  int rank = world.rank(), last = world.size() - 1;
  Options options = {.ranks = world};
  Graph graph{Target::uniform(world.size())};
};

struct AboveTwoGib {
  static constexpr Index count = (Index{1} << 28) + 12'345;

  void number(Index begin, Index end) const {
    Index* const word = words.get();
    for (Index at = begin; at < end; ++at) word[at] = at;
  }

  [[nodiscard]] Index misnumbered() const {
    const Index* const word = words.get();
    Index wrong = 0;
    for (Index at = 0; at < count; ++at) wrong += word[at] != at ? 1 : 0;
    return wrong;
  }

  const Ranks world = Ranks::world();
  std::shared_ptr<detail::Communicator> ranks = detail::Internals::node(world);
  bool is_first = ranks->rank() == 0;
  std::unique_ptr<Index[]> words = std::make_unique_for_overwrite<Index[]>(count);
  std::span<std::byte> bytes = std::as_writable_bytes(std::span(words.get(), count));
};

Tensor along(const Tensor& field, int axis, Index distance) {
  std::vector<Index> offsets(3);
  offsets[axis] = distance;
  return shift(field, offsets);
}

// Of a field whose first axis counts its components.
Program add_curl(const Tensor& to, const Tensor& of, Index distance) {
  const auto slope = [&](int part, int axis) { return along(of[part], axis, distance) - of[part]; };
  return assign({{to[0], to[0] + slope(2, 1) - slope(1, 2)},
                 {to[1], to[1] + slope(0, 2) - slope(2, 0)},
                 {to[2], to[2] + slope(1, 0) - slope(0, 1)}});
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(several_ranks, Job, *boost::unit_test::disabled())

BOOST_AUTO_TEST_CASE(a_yee_step_sends_two_planes_to_each_neighbour_in_one_message) {
  const Shape shape = {3, 8 * (last + 1), 24, 32};
  const Tensor e = graph.variable("e", f32, shape), h = graph.variable("h", f32, shape);
  for (const Tensor& field : {e, h}) graph.map(field, Layout::blocks({1, last + 1, 1, 1}));
  graph.add_program("main", {add_curl(h, e, 1), add_curl(e, h, -1)});
  Engine engine(graph, options);
  engine.run("main", 10);
  const Index neighbours = rank == 0 || rank == last ? 1 : 2, plane = Index{24} * 32 * 4;
  BOOST_TEST(engine.traffic().messages_sent == 10 * neighbours);
  BOOST_TEST(engine.traffic().bytes_sent == 10 * neighbours * 2 * plane);
  BOOST_TEST(engine.traffic().bytes_received == 10 * neighbours * 2 * plane);
  BOOST_TEST(engine.traffic().collectives == 0);
}

BOOST_AUTO_TEST_CASE(a_coefficient_travels_once_in_a_run) {
  const Shape cells{8 * (last + 1), 6, 16};
  const Tensor u = graph.variable("u", i32, cells), rate = graph.variable("rate", i32, cells);
  for (const Tensor& field : {u, rate}) graph.map(field, Layout::blocks({last + 1, 1, 1}));
  graph.add_program("main", assign(u, along(u, 0, 1) + along(rate, 0, 1)));
  graph.add_program("change", assign(rate, rate * 2 + cast(iota(cells, 0), i32)));
  options.schedule.all["steps_per_pass"] = 0;
  Engine engine(graph, options), reference(graph, {.backend = Backend::reference});
  for (const Index steps : {7, 1, 3}) {
    for (Engine* one : {&engine, &reference}) {
      one->run("change");
      one->run("main", steps);
    }
    const Index plane = Index{6} * 16 * 4;
    BOOST_TEST(engine.traffic().bytes_received == (rank == last ? 0 : (steps + 1) * plane));
    BOOST_TEST(engine.read<int>(u) == reference.read<int>(u));
  }
}

BOOST_AUTO_TEST_CASE(deep_halos_send_one_message_for_several_steps) {
  const Tensor u = graph.variable("u", i32, {8 * (last + 1), 6, 16});
  graph.map(u, Layout::blocks({last + 1, 1, 1}));
  graph.add_program("main", assign(u, along(u, 0, 1) - along(u, 0, -1) + along(u, 2, 1) + 1));
  options.schedule.all["steps_per_pass"] = 3;
  Engine engine(graph, options), reference(graph, {.backend = Backend::reference});
  for (Engine* one : {&engine, &reference}) one->run("main", 11);
  const Index neighbours = rank == 0 || rank == last ? 1 : 2, plane = Index{6} * 16 * 4;
  BOOST_TEST(engine.traffic().messages_sent == 4 * neighbours);
  BOOST_TEST(engine.traffic().bytes_sent == 4 * neighbours * 3 * plane);
  BOOST_TEST(engine.read<int>(u) == reference.read<int>(u));
}

BOOST_AUTO_TEST_CASE(three_dot_products_of_three_dtypes_make_one_collective) {
  std::vector<Program> dots;
  std::vector<Tensor> inputs, results;
  for (const DType dtype : {f32, f64, i64}) {
    inputs.push_back(graph.variable("x" + text(dots.size()), dtype, {50'000}));
    results.push_back(graph.variable("dot" + text(dots.size()), dtype, {}));
    dots.push_back(assign(results.back(), dot(inputs.back(), inputs.back())));
  }
  graph.add_program("main", sequence(dots));
  Engine engine(graph, options);
  for (const Tensor& input : inputs) engine.write(input, 3);
  engine.run();
  BOOST_TEST(engine.traffic().collectives == 1);
  BOOST_TEST(engine.traffic().messages_sent == 0);
  for (const Tensor& result : results) BOOST_TEST(engine.read_local<double>(result)[0] == 450'000);

  // With rounding, too, every rank's own copy has the same bits.
  engine.write(inputs[0], 0.1);
  engine.run();
  BOOST_TEST(engine.read_local<float>(results[0]) == engine.read<float>(results[0]));
}

BOOST_AUTO_TEST_CASE(different_graphs_and_options_are_refused_on_every_rank) {
  const Tensor u = graph.variable("u", f32, {100});
  Options inexact = options;
  inexact.exact = rank != last;
  CHECK_ERROR(Engine(graph, inexact), "different options");
  graph.add_program("main", assign(u, u + (rank == last ? 2 : 1)));
  CHECK_ERROR(Engine(graph, options), "different graphs");
}

BOOST_AUTO_TEST_CASE(a_missing_device_or_failed_allocation_on_one_rank_reaches_all) {
  Options missing = options;
  missing.devices = {rank == last ? 99 : 0};
  CHECK_ERROR(Engine(graph, missing), "no device 99");
  graph.map(graph.variable("vast", f32, {Index{1} << 42}), last);
  CHECK_ERROR(Engine(graph, options), "17592186044416 bytes");
}

BOOST_AUTO_TEST_CASE(one_ranks_exception_reaches_all_and_the_engine_goes_on) {
  const Tensor u = graph.variable("u", f32, {100});
  graph.add_program("main", repeat(3, {assign(u, shift(u, {1}) + 1), to_host("probe", u[0])}));
  Engine engine(graph, options);
  int calls = 0;
  engine.connect<float>("probe", [&](std::span<float>) {
    if (++calls == 2 && rank == last) throw Error("the disk is full");
  });
  CHECK_ERROR(engine.run(), "the disk is full");
  BOOST_TEST(calls == 2);

  CHECK_ERROR(engine.write(u, std::vector<float>(rank == 0 ? 99 : 100)), "100 elements, not 99");
  CHECK_ERROR(engine.run("main", rank), "ranks differ");
  CHECK_ERROR(engine.read<float>(u[rank]), "ranks differ");
  engine.connect<float>("probe", [&](std::span<float>) {
    if (rank == last) throw std::bad_alloc();
  });
  CHECK_ERROR(engine.run(), "out of host memory");
  engine.connect<float>("probe", [](std::span<float>) {});
  engine.write(u, 0.0);
  engine.run();
  BOOST_TEST(engine.item<float>(u[0]) == 3);
}

BOOST_AUTO_TEST_CASE(ranks_that_disagree_are_all_refused_and_nothing_is_written) {
  const Tensor u = graph.variable("u", i32, {64}), v = graph.variable("v", i32, {64});
  graph.add_program("main", from_host("feed", u));
  const int odd = rank == last ? 1 : 0;  // the last rank is the odd one out
  for (const Backend backend : {Backend::opencl, Backend::reference}) {
    options.backend = backend;
    Engine engine(graph, options);
    engine.write(u, 7);
    CHECK_ERROR(engine.write(u[63 * odd], 1), "write", "ranks differ", "view");
    CHECK_ERROR(engine.write(odd != 0 ? u : v, std::vector(64, 1)), "ranks differ", "view");
    CHECK_ERROR(engine.write(odd != 0 ? u : u.reverse(0), 1), "ranks differ", "view");
    CHECK_ERROR(engine.write(u, odd), "ranks differ", "values");
    CHECK_ERROR(engine.write(u.slice(0, {0, 4, 2}), {1, odd}), "ranks differ", "values");
    CHECK_ERROR(engine.write(u[0], {Index{odd} << 40}), "1099511627776", "i32");
    CHECK_ERROR(engine.write(u[0], std::uint64_t(odd) << 63), "9223372036854775808", "i64");
    engine.connect<int>("feed", [&](std::span<int> values) { values[5] = odd; });
    CHECK_ERROR(engine.run(), "'feed'", "ranks differ", "values");

    CHECK_ERROR(engine.item<Index>(sum(u * (odd + 1))), "item", "ranks differ", "formula");
    CHECK_ERROR(engine.read<int>(u[0] + constant({2}, {1, odd})), "ranks differ", "formula");
    CHECK_ERROR(engine.gather<int>(odd != 0 ? u + v : u - v), "ranks differ", "formula");
    CHECK_ERROR(engine.gather<int>(u, odd), "ranks differ", "root");
    CHECK_ERROR(engine.save(u + odd, "/dev/null"), "ranks differ", "formula");
    BOOST_TEST(engine.read<int>(u) == std::vector(64, 7));

    BOOST_TEST(engine.item<int>(sum(u * 2 + constant({1}, {7}))) == 64 * 21);
  }
}

BOOST_AUTO_TEST_CASE(ranks_may_build_the_parts_of_a_formula_in_any_order) {
  const Tensor u = graph.variable("u", i32, {64}), v = graph.variable("v", i32, {64});
  const std::array<std::function<Tensor()>, 5> makers = {
      [&] { return sum(u * 2); }, [&] { return max(shift(v, {3}) + 5) * 7; },
      [&] { return constant({64}, std::vector(64, 11)); }, [&] { return constant({1}, {13}); },
      [&] { return sum(cast(iota({64}, 0), i32) * v.reverse(0)); }};
  graph.add_program("main", {});
  Engine engine(graph, options), reference(graph, {.backend = Backend::reference});
  for (Engine* one : {&engine, &reference}) {
    one->write(u, 3);
    one->write(v, 4);
  }
  for (int round = 0; round < 3; ++round) {
    std::array order = {0, 1, 2, 3, 4};
    std::ranges::rotate(order, order.begin() + (rank + round) % 5);
    if (rank % 2 == 1) std::ranges::reverse(order);
    std::array<Tensor, 5> parts;
    for (const int part : order) parts[part] = makers[part]();
    const Tensor formula = (parts[0] - parts[1]) * parts[2] + parts[3] * parts[4] + u;
    const std::vector<int> expected = reference.read<int>(formula);
    BOOST_TEST(engine.read<int>(formula) == expected);
    BOOST_TEST(engine.gather<int>(formula, last) == (rank == last ? expected : std::vector<int>()));
  }
}

BOOST_AUTO_TEST_CASE(copies_of_a_file_load_and_different_files_do_not) {
  constexpr Index size = (Index{1} << 21) + 5;  // several pieces, of which no rank needs all
  const Tensor u = graph.variable("u", i8, {size}), pair = graph.variable("pair", i8, {2});
  graph.map(u, Layout::blocks({last + 1}));
  const Scratch scratch;  // each rank has its own
  const auto file_ending_in = [&](int value, Index count) {
    std::vector<int> values(count, 1);
    values.back() = value;
    Engine(Graph(), {.backend = Backend::reference}).save(constant({count}, values), scratch / "u");
    return scratch / "u";
  };
  Engine engine(graph, options);
  CHECK_ERROR(engine.load(u, file_ending_in(rank == 0 ? 2 : 3, size)), "ranks differ", "file");
  CHECK_ERROR(engine.load(pair.reverse(0), file_ending_in(rank, 2)), "ranks differ", "file");
  CHECK_ERROR(engine.load(u, file_ending_in(300, size)), "300 at [2097156]", "i8");
  BOOST_TEST(engine.item<int>(u[0]) == 0);
  engine.load(u, file_ending_in(3, size));
  BOOST_TEST(engine.item<int>(u[0]) == 1);
  BOOST_TEST(engine.item<int>(u[-1]) == 3);
}

BOOST_AUTO_TEST_CASE(a_checkpoint_loads_by_shares_or_not_at_all) {
  const Shape shape = {5, 4 * (last + 1) + 1};
  const Tensor numbers = iota(shape, 0) * 20 + iota(shape, 1);
  const Scratch scratch;  // each rank has its own
  const auto file_ending_in = [&](int value) {
    Graph other;
    const Tensor u = other.variable("u", i32, shape),
                 turned = other.variable("turned", i8, {shape[1], 5});
    other.add_program("main", {assign(u, numbers), assign(turned, numbers.transpose()),
                               assign(u[-1][-1], value)});
    Engine alone(other, {.backend = Backend::reference});
    alone.run();
    alone.save(scratch / "in");
    return scratch / "in";
  };
  const Tensor u = graph.variable("u", i8, shape);
  graph.map(u, Layout::blocks({1, last + 1}));
  const Tensor turned = graph.clone("turned", u.transpose(), i8);
  Engine engine(graph, options);
  CHECK_ERROR(engine.load(file_ending_in(rank)), "ranks differ", "file");
  CHECK_ERROR(engine.load(file_ending_in(300)), "'u'", "300 at [4, ", "i8");
  BOOST_TEST(!engine.item<bool>(any(u) | any(turned)));
  engine.load(file_ending_in(80 + static_cast<int>(shape[1]) - 1));
  BOOST_TEST(engine.item<bool>(all(equal(u, numbers) & equal(turned.transpose(), numbers))));

  engine.save(scratch / "out");
  BOOST_TEST(std::filesystem::exists(scratch / "out") == (rank == 0));
  if (rank != 0) return;
  Engine alone(graph, {.backend = Backend::reference});
  alone.load(scratch / "out");
  BOOST_TEST(alone.item<bool>(all(equal(u, numbers) & equal(turned.transpose(), numbers))));
}

BOOST_AUTO_TEST_CASE(local_writes_may_differ_except_in_a_variable_that_all_ranks_copy) {
  const Tensor u = graph.variable("u", i32, {last + 1}), own = graph.variable("own", i32, {30});
  const Tensor copied = graph.variable("copied", i32, {2});
  graph.map(u, Layout::blocks({last + 1}));
  graph.map(own, last);
  graph.add_program("main", {});
  Engine engine(graph, options);
  engine.write_local(u[rank], std::vector{rank});
  if (rank == last) engine.write_local(own, std::vector(30, 4));
  engine.write_local(copied, std::vector{5, 6});
  BOOST_TEST(engine.read_local<int>(u[rank]) == std::vector{rank});
  std::vector<int> numbers(last + 1);
  std::iota(numbers.begin(), numbers.end(), 0);
  BOOST_TEST(engine.read<int>(u) == numbers);
  BOOST_TEST(engine.item<int>(own[29]) == 4);

  engine.write_local(copied[1], std::vector{rank});
  CHECK_ERROR(engine.run(), "ranks differ", "write_local", "'copied'");
  if (rank == 0) engine.write_local(copied[0], std::vector{9});
  CHECK_ERROR(engine.item<int>(copied[0]), "ranks differ", "'copied'");
  engine.write(copied, 1);
  engine.run();
}

BOOST_AUTO_TEST_CASE(rank_0_finds_an_unwritable_path_for_all) {
  const Scratch scratch;
  check_writable(rank == 0 ? scratch / "new" : scratch / "absent/new", world);
  CHECK_ERROR(check_writable(scratch / "absent/new", world), "folder does not exist");
}

BOOST_AUTO_TEST_CASE(a_rank_that_drops_its_engine_fails_the_others) {
  graph.add_program("main", {});
  Engine engine(graph, options);
  if (rank == last) return;
  CHECK_ERROR(engine.run(), "rank " + text(last), "dropped");
  CHECK_ERROR(engine.run(), "rank " + text(last), "dropped");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(two_ranks, AboveTwoGib, *boost::unit_test::disabled())

BOOST_AUTO_TEST_CASE(a_message_above_2_gib_arrives_whole) {
  if (is_first) number(0, count);
  detail::complete(*(is_first ? ranks->sending(bytes, 1) : ranks->receiving(bytes, 0)));
  BOOST_TEST(misnumbered() == 0);
}

BOOST_AUTO_TEST_CASE(an_all_gather_above_2_gib_arrives_whole) {
  constexpr Index border = count - 100;
  number(is_first ? 0 : border, is_first ? border : count);
  detail::complete(*ranks->all_gathering(bytes, {0, border * 8, count * 8}));
  BOOST_TEST(misnumbered() == 0);
}

BOOST_AUTO_TEST_SUITE_END()
