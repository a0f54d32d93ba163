// Sums that are narrowed to i32 against the reference, which sums in i64.
#include <boost/test/unit_test.hpp>

#include "tests/support/checks.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

using Formula = std::function<Tensor(const Tensor& products)>;

// Returns whether the product was summed in i32.
bool check_product(DType dtype, double element, Index depth, const Formula& formula) {
  Graph graph(Target::uniform(3));
  const Tensor a = graph.variable("a", dtype, {2, depth}),
               b = graph.variable("b", dtype, {depth, 2});
  const Tensor value = formula(matmul(a, b)), c = graph.variable("c", value.dtype(), value.shape());
  graph.add_program("main", assign(c, value));
  std::optional<Values> expected;
  for (const Backend backend : host_backends()) {
    Engine engine(graph, options_for(backend));
    for (const Tensor& factor : {a, b}) write(engine, factor, Values(2 * depth, element));
    engine.run();
    if (!expected) expected = read(engine, c);
    check_tensor(engine, c, *expected);
  }
  return plan_text(graph).find(": i32[2, 2]", plan_text(graph).find('%')) != std::string::npos;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(narrow_sums)

BOOST_AUTO_TEST_CASE(a_sum_that_is_cast_to_i32_wraps_alike) {
  const auto to_i32 = [](const Tensor& products) { return cast(products, i32); };
  BOOST_TEST(check_product(i8, -128, 40, to_i32));
  BOOST_TEST(check_product(u8, 255, 40'000, to_i32));
  BOOST_TEST(check_product(i32, 1'234'567, 9, to_i32));
}

BOOST_AUTO_TEST_CASE(high_bits_are_kept_unless_there_can_be_none) {
  const auto scaled = [](const Tensor& products) { return products * 1000; };
  BOOST_TEST(check_product(u8, 255, 33'025, scaled));
  BOOST_TEST(!check_product(u8, 255, 33'026, scaled));
  BOOST_TEST(!check_product(i32, 1'234'567, 9, scaled));
}

BOOST_AUTO_TEST_SUITE_END()
