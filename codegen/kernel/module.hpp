// What the generator takes: one device's stages, with what is known of their loops.
#pragma once

#include <map>
#include <set>

#include "graph/stage/stage.hpp"
#include "mapping/layout/distribution.hpp"

namespace tilewright::detail {

// Who owns each element of a variable, and the box of it that an array holds.
struct Tiles {
  Distribution distribution;
  Box held;
};

// A while_loop whose body asks nothing of the host.
struct WhileLoop {
  int test, condition;  // a routine, and the array that it sets
  std::set<int> body;   // routines
};

// A repeat or a while_loop whose body is one routine.
struct BlockLoop {
  int body;
  Index times;                    // of a repeat
  int test = -1, condition = -1;  // of a while_loop
};

struct Turn {
  int routine;
  Index times;
};

// Routines that always run one straight after another, so that work may move between them.
struct Sequence {
  std::vector<Turn> turns;
  Index times;  // that the loops around it run it, at least; very many in a while_loop
};

// What is known of a repeated routine. After so many steps, halos are filled anew, and only these
// boxes must be right.
struct Wanted {
  Index steps = 0;
  std::map<int, Box> boxes = {};                    // [array]; all of any other
  std::vector<std::pair<int, Box>> in_flight = {};  // of arrays, while the early launches run
  Index times = 0;                                  // that it always runs in a row, if it does
  double spared_bytes = 0;  // that another kernel moves, unless the stages run as one pass
};

// Lists of stages over the arrays of one device.
struct Module {
  std::vector<Buffer> arrays;
  // [array]: whether anything but these stages uses it. The others may be fused away, and share
  // memory outside the routines from their first use to their last.
  std::vector<bool> is_visible;
  std::vector<std::vector<Stage>> routines;
  std::set<int> repeated = {};  // routines that may run many times with nothing between
  std::vector<WhileLoop> while_loops = {};
  bool owns_all_arrays = false;     // none is in memory already
  std::map<int, Tiles> tiles = {};  // [array], if the schedule follows them
  std::vector<BlockLoop> block_loops = {};
  std::vector<Sequence> sequences = {};  // on one device alone
  std::map<int, Wanted> wanted = {};     // [repeated routine]
  // [visible array], if it holds a stream's data only between a routine and the host. Arrays with
  // the same slot are never in use together.
  std::map<int, int> stream_slots = {};
  // [array with a halo]: how many elements lie within it. Only a deep step computes any others.
  std::map<int, Index> owned_elements = {};
  bool takes_any_offsets = false;  // the same kernels should serve for views at other places
};

}  // namespace tilewright::detail
