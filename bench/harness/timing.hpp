#pragma once

#include <functional>
#include <vector>

#include <tilewright/types.hpp>

namespace bench {

double seconds_of(const std::function<void()>&);
double median(std::vector<double>);

// The median time of one run. `run(n)` does n runs and waits for them; short runs go in batches, so
// that the wait is not what is measured. The first call warms up.
double median_seconds(const std::function<void(tilewright::Index runs)>& run);
double median_seconds(const std::function<void()>& run_once);

}  // namespace bench
