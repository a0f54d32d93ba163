// Whole networks on tile machines: their rates, and the time that they take to plan.
#pragma once

#include <string>

namespace bench {

// Only the rows whose names hold `only`.
void print_networks(const std::string& only);

// Saves a network as a graph file. `what` is a name, a batch and a length, such as "bert,8,384".
void save_network(const std::string& what, const std::string& path);

}  // namespace bench
