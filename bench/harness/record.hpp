// What the benchmark measures, and how it is printed.
#pragma once

#include <map>
#include <string>

#include <tilewright/tilewright.hpp>

namespace bench {

namespace tw = tilewright;
using tw::Index, tw::Shape, tw::Tensor;

// A rate of `work` per second, or for `microseconds` the time of one unit of work.
enum class Unit { gigabytes, gigacells, teraflops, microseconds };

struct Input {
  Shape shape;
  tw::DType dtype;
};

struct Record {
  std::string suite, name;
  std::vector<Input> inputs;
  // What peers.py needs to run the same work: a function of workloads.py, and its keyword arguments
  // as JSON members. With no workload it runs nothing.
  std::string workload, arguments;

  Unit unit = Unit::gigabytes;
  double work = 0;   // of one run; bytes need not be given twice
  double bytes = 0;  // that one run cannot avoid moving; 0 where memory is not the limit

  double seconds = 0;                   // the median of one run
  std::map<std::string, double> peers;  // their seconds
  std::string error;
};

struct Conditions {
  tw::Device device;
  double scale = 1;
  Index seed = 1;
  double copy_bytes_per_second = 0;
};

std::string text(const Shape&);  // [2, 3], which is JSON too

std::string table_heading(const Conditions&);
std::string table_row(const Conditions&, const Record&);
std::string json(const Conditions&, const std::vector<Record>&);

}  // namespace bench
