// A graph may be read by many threads, but not changed while one reads it. In C++ that is the
// caller's duty; in Python it is an Error.
#pragma once

#include <list>
#include <thread>

#include <tilewright/graph.hpp>

namespace tilewright::python {

// Made and destroyed with the GIL held.
class GraphUse {
 public:
  enum Kind { reading, changing };

  GraphUse(const Graph*, Kind);
  GraphUse(const GraphUse&) = delete;
  GraphUse& operator=(const GraphUse&) = delete;
  ~GraphUse();

 private:
  static std::list<const GraphUse*>& all();

  const Graph* graph_;
  Kind kind_;
  std::thread::id thread_ = std::this_thread::get_id();
};

}  // namespace tilewright::python
