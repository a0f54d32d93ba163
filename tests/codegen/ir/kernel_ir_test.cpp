// Kernels that are built by hand, run on the device, and compared with plain loops.
#include <boost/test/unit_test.hpp>

#include <algorithm>
#include <array>

#include "codegen/ir/builder.hpp"
#include "codegen/passes/passes.hpp"
#include "codegen/passes/quirks.hpp"
#include "codegen/print/printer.hpp"
#include "runtime/opencl/opencl.hpp"
#include "tests/support/dice.hpp"

using namespace tilewright;

namespace {

namespace ir = detail::ir;
using Ints = std::vector<int>;

// One work-item, with an array to read and two to write.
struct HandBuilt : ir::Builder {
  static constexpr Index size = 64;

  int add_pointer(const char* name, bool is_written) {
    return kernel.pointers.emplace_back(
        array({.name = name, .space = ir::Space::global, .type = {i32}, .is_written = is_written}));
  }

  int in = add_pointer("in", false);
  std::array<int, 2> out{add_pointer("first", true), add_pointer("second", true)};
};

Ints random_ints(testing::Dice& dice) {
  Ints values(HandBuilt::size);
  for (int& value : values) value = static_cast<int>(dice.between(-99, 99));
  return values;
}

// The two arrays that each kernel leaves. All are in one program.
std::vector<std::array<Ints, 2>> results_of(std::vector<ir::Kernel> kernels, Ints input) {
  const detail::OpenClDevice& device = detail::open_device(detail::best_devices().front());
  ir::ProgramPrinter printer;
  std::vector<int> numbers;
  for (ir::Kernel& kernel : kernels) {
    for (const auto pass : {ir::peel_loops, ir::unroll_loops, ir::lower_indices}) pass(kernel);
    avoid_quirks(kernel, device.traits);
    numbers.push_back(printer.add(kernel));
  }
  const cl::Program program(device.context, printer.text(true), true);
  const cl::CommandQueue queue(device.context, device.handle);
  const auto buffer_of = [&](Ints& values) {
    return cl::Buffer(device.context, CL_MEM_COPY_HOST_PTR, values.size() * 4, values.data());
  };
  std::vector<std::array<Ints, 2>> results;
  for (const int number : numbers) {
    auto& arrays = results.emplace_back(std::array{Ints(input.size()), Ints(input.size())});
    const std::array buffers{buffer_of(input), buffer_of(arrays[0]), buffer_of(arrays[1])};
    cl::Kernel kernel(program, ir::kernel_name(number).c_str());
    for (cl_uint at = 0; at < 3; ++at) kernel.setArg(at, buffers[at]);
    queue.enqueueNDRangeKernel(kernel, cl::NullRange, 1, 1);
    for (const int at : {0, 1})
      queue.enqueueReadBuffer(buffers[at + 1], CL_TRUE, 0, input.size() * 4, arrays[at].data());
  }
  return results;
}

Index loops_in(const ir::Kernel& kernel) {
  Index count = 0;
  ir::for_each_stmt(kernel.body,
                    [&](const ir::Stmt& stmt) { count += stmt.as<ir::Loop>() ? 1 : 0; });
  return count;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(kernel_ir)

BOOST_AUTO_TEST_CASE(a_loop_carries_state_to_several_stores) {
  testing::Dice dice(1);
  const Ints input = random_ints(dice);
  std::vector<ir::Kernel> kernels;
  for (const bool is_unrolled : {false, true}) {
    HandBuilt scan;
    const ir::Expr sum = scan.variable("sum", ir::integer(0));
    const ir::Expr most = scan.variable("most", ir::integer(-1000));
    const detail::IndexExpr at =
        scan.open_loop("at", HandBuilt::size, {.is_unrolled = is_unrolled});
    const ir::Expr value = scan.let("value", scan.element(scan.in, at));
    scan.assign(sum, ir::apply(detail::Op::add, {i32}, {sum, value}));
    scan.assign(most, ir::apply(detail::Op::maximum, {i32}, {most, sum}));
    scan.store(scan.out[0], at, sum);
    scan.store(scan.out[1], at % 8 * 8 + at / 8, most);
    scan.close();
    kernels.push_back(scan.kernel);
    ir::unroll_loops(scan.kernel);
    BOOST_TEST(loops_in(scan.kernel) == (is_unrolled ? 0 : 1));
  }

  std::array<Ints, 2> expected{input, input};
  for (int at = 0, sum = 0, most = -1000; at < HandBuilt::size; ++at) {
    expected[0][at] = sum += input[at];
    expected[1][at % 8 * 8 + at / 8] = most = std::max(most, sum);
  }
  for (const auto& result : results_of(kernels, input)) BOOST_TEST((result == expected));
}

// first[row][column] = in[row * a + column * b + c] where that lies in [begin, end), or else 0.
BOOST_AUTO_TEST_CASE(peeling_keeps_the_outcome_of_every_guard) {
  constexpr Index rows = 4, columns = 16;
  testing::Dice dice(2);
  const Ints input = random_ints(dice);
  std::vector<ir::Kernel> kernels;
  std::vector<Ints> expected;
  Index peeled = 0;
  for (int trial = 0; trial < 24; ++trial) {
    const Index a = dice.between(-9, 9), b = dice.between(-3, 3), c = dice.between(-5, 50);
    const Index begin = dice.between(0, 20), end = dice.between(begin, HandBuilt::size);
    HandBuilt copy;
    const detail::IndexExpr row = copy.open_loop("row", rows);
    const detail::IndexExpr column = copy.open_loop("column", columns, {.is_peeled = true});
    const detail::IndexExpr from = row * a + column * b + c;
    detail::Guard exists;
    exists.require_within(from, begin, end);
    copy.store(copy.out[0], row * columns + column,
               ir::load({i32}, ir::address(copy.in, from), ir::condition(exists)));
    copy.close(2);
    kernels.push_back(copy.kernel);
    ir::peel_loops(copy.kernel);
    peeled += loops_in(copy.kernel) - 2;

    Ints& values = expected.emplace_back();
    for (Index at = 0; at < rows * columns; ++at) {
      const Index source = at / columns * a + at % columns * b + c;
      values.push_back(source >= begin && source < end ? input[source] : 0);
    }
  }
  BOOST_TEST(peeled >= 5);
  for (std::size_t at = 0; const auto& result : results_of(kernels, input))
    BOOST_TEST(result[0] == expected[at++]);
}

BOOST_AUTO_TEST_CASE(a_loop_with_barriers_is_peeled_alike_for_the_whole_group) {
  HandBuilt copy;
  const detail::IndexExpr row = copy.define("row", copy.thread(8) / 2);
  const detail::IndexExpr plane =
      copy.open_loop("plane", 15, {.is_peeled = true, .driver_unrolls = 2});
  detail::Guard exists;
  exists.require(plane - 3);
  exists.require(plane + row - 4);
  copy.barrier();
  copy.store(copy.out[0], plane, ir::integer(1), exists);
  copy.close();
  ir::peel_loops(copy.kernel);

  std::vector<std::size_t> conditions;
  ir::for_each_stmt(copy.kernel.body, [&](const ir::Stmt& stmt) {
    if (stmt.as<ir::Store>())
      conditions.push_back(stmt.condition->as<ir::Holds>()->guard.conditions().size());
  });
  BOOST_TEST(conditions == (std::vector<std::size_t>{2, 1}), boost::test_tools::per_element());
  BOOST_TEST((results_of({copy.kernel}, Ints(HandBuilt::size))[0][0] == [] {
    Ints ones(HandBuilt::size);
    std::fill(ones.begin() + 4, ones.begin() + 15, 1);
    return ones;
  }()));
}

BOOST_AUTO_TEST_SUITE_END()
