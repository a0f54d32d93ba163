// A machine with round figures, on which cycles can be worked out by hand.
#pragma once

#include <nlohmann/json.hpp>

#include "tests/support/checks.hpp"

namespace tilewright::testing {

// Sixteen tiles, any to any. `changes` is a JSON merge patch.
inline Target toy_target(const std::string& changes = "{}") {
  auto json = nlohmann::json::parse(R"({
    "format": "tilewright-target", "version": 1, "name": "toy", "clock_ghz": 1,
    "tiles_per_device": 16,
    "tile": {"bytes": 16384, "alignment": 8, "workers": 1, "vector_bytes": 8,
             "vector_ops": {"f16": 4, "f32": 2, "other": 1}, "matrix_ops": {"f32": 32},
             "function_ops": 10, "efficiency": 1, "load_bytes_per_cycle": 64,
             "store_bytes_per_cycle": 64, "copy_bytes_per_cycle": 8,
             "stage_cycles": 100, "run_cycles": 20},
    "fabric": {"topology": "any_to_any", "port_bytes_per_cycle": 4, "latency_cycles": 10,
               "message_cycles": 5, "sync_cycles": 7, "multicast": true},
    "chip_links": {"bytes_per_cycle": 2, "latency_cycles": 1000, "sync_cycles": 300}})");
  json.merge_patch(nlohmann::json::parse(changes));
  const Scratch scratch;
  return Target::load(scratch.file("toy.json", json.dump()));
}

// The same tiles as a 4 × 4 grid, whose links are as fast as their ports.
inline Target toy_grid(const std::string& fabric_changes = "{}") {
  auto fabric = nlohmann::json::parse(
      R"({"topology": "mesh", "width": 4, "height": 4, "link_bytes_per_cycle": 4, "hop_cycles": 3})");
  fabric.merge_patch(nlohmann::json::parse(fabric_changes));
  return toy_target(R"({"fabric": )" + fabric.dump() + "}");
}

}  // namespace tilewright::testing
