// Seeded random graphs give the reference's bits on the other backends.
#include <boost/test/unit_test.hpp>

#include "tests/support/trial.hpp"

using namespace tilewright;
using namespace tilewright::testing;

BOOST_AUTO_TEST_SUITE(random_programs)

BOOST_AUTO_TEST_CASE(simulator) { check_seeds(random_program, Backend::simulator, 1000); }
BOOST_AUTO_TEST_CASE(opencl) { check_seeds(random_program, Backend::opencl, 20); }

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(random_large_programs)

BOOST_AUTO_TEST_CASE(simulator) { check_seeds(random_large_program, Backend::simulator, 5); }
BOOST_AUTO_TEST_CASE(opencl) { check_seeds(random_large_program, Backend::opencl, 3); }

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(random_stencils)

BOOST_AUTO_TEST_CASE(simulator) { check_seeds(random_stencil, Backend::simulator, 100); }
BOOST_AUTO_TEST_CASE(opencl) { check_seeds(random_stencil, Backend::opencl, 8); }

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(random_cycles)

BOOST_AUTO_TEST_CASE(simulator) { check_seeds(random_cycle, Backend::simulator, 10); }
BOOST_AUTO_TEST_CASE(opencl) { check_seeds(random_cycle, Backend::opencl, 2); }

BOOST_AUTO_TEST_SUITE_END()
