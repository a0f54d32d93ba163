// Attention, and whole networks in f16. torch_networks.py has the same ones for the peers.
#include "bench/mapping/networks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "bench/harness/timing.hpp"
#include "bench/suites.hpp"

namespace bench {
namespace {

// Of the largest result. Each layer rounds to f16 many times.
constexpr double network_rounding = 0.03;

double seconds_on(tw::Engine& engine) {
  return median_seconds([&](Index runs) { engine.run("main", runs); });
}

tw::Options with_choices(const Trial& trial, const tw::Schedule::Choices& choices) {
  tw::Options options = trial.setup().options;
  options.schedule.all = choices;
  return options;
}

void attend(Trial& trial, Index depth, bool is_causal) {
  const Index length = trial.sized({trial.draw(8, 32) * 128}, 1, {trial.draw(256, 768)})[0];
  const Shape shape = {trial.on_cpu() ? 1 : trial.draw(2, 8), 1024 / depth, length, depth};
  const Tensor q = trial.input(shape, tw::f16), k = trial.input(shape, tw::f16);
  const Tensor v = trial.input(shape, tw::f16);
  const double scale = 1 / std::sqrt(static_cast<double>(depth));
  Tensor scores = tw::matmul(q, k.permute({0, 1, 3, 2})) * scale;
  if (is_causal) {
    scores = tw::where(tw::iota({length}, 0) <= tw::iota({length, 1}, 0), scores,
                       -std::numeric_limits<double>::infinity());
  }
  const auto oracle = [&](const Shape& i) {
    const std::vector<double> query = trial.read(q[i[0]][i[1]][i[2]]);
    const std::vector<double> keys = trial.read(k[i[0]][i[1]]);
    const std::vector<double> values = trial.read(v[i[0]][i[1]].index(1, i[3]));
    std::vector<double> weights(is_causal ? i[2] + 1 : length);
    double total = 0;
    for (Index key = 0; key < std::ssize(weights); ++key) {
      double dot = 0;
      for (Index at = 0; at < depth; ++at) dot += query[at] * keys[key * depth + at];
      total += weights[key] = std::exp(dot * scale);
    }
    Expected mix;
    for (Index key = 0; key < std::ssize(weights); ++key)
      mix.add(weights[key] / total * values[key]);
    return mix;
  };
  trial.record.unit = Unit::teraflops;
  trial.record.work = (is_causal ? 2 : 4) * static_cast<double>(volume(shape) * length);
  trial.peers_run("torch_networks.attention", fmt::format(R"("causal": {})", is_causal));
  trial.measure(tw::matmul(tw::softmax(scores), v), oracle, 0x1p-8, 8);
  trial.record.bytes = 0;
  for (const Index is_fused : {0, 1}) {
    tw::Engine engine(trial.graph, with_choices(trial, {{"attention", is_fused}}));
    engine.run("prepare");
    trial.record.peers[is_fused != 0 ? "one kernel" : "apart"] = seconds_on(engine);
  }
}

// Numbers from [-1, 1) that torch_networks.py can make too.
std::vector<float> hashed_noise(const Tensor& variable, Index seed) {
  constexpr Index prime = 2147483647;
  Index salt = (seed % prime + prime) % prime;
  for (const char letter : variable.name()) salt = (salt * 131 + letter) % prime;
  std::vector<float> values(variable.size());
  for (Index at = 0; at < variable.size(); ++at) {
    const Index first = (at * 48271 + salt) % prime, second = (first * first + at) % prime;
    values[at] = static_cast<float>(second * second % prime % 2048 - 1024) / 1024;
  }
  return values;
}

// Scales each variable as a trained network would have it, so that no layer's results vanish.
void fill_network(tw::Engine& engine, const tw::Graph& graph, const Network& network, Index seed) {
  for (const Tensor& variable : graph.variables()) {
    const std::string name = variable.name();
    if (name == "out" || name == "mask") continue;
    const Shape& shape = variable.shape();
    std::function<float(float)> scaled = [](float x) { return x; };
    if (name == "position") {
      scaled = [&](float) { return static_cast<float>(network.length - 1); };
    } else if (variable.dtype() == tw::i32) {
      scaled = [](float x) { return (x + 1) * 8192; };
    } else if (name.ends_with(".bias") || (name.ends_with(".weight") && shape.size() == 1)) {
      scaled = [middle = name.ends_with(".bias") ? 0.0F : 1.0F](float x) { return middle + x / 8; };
    } else if (name.ends_with(".weight")) {
      const Index inputs = shape.size() == 2 ? shape[0] : variable.size() / shape[0];
      scaled = [reach = std::sqrt(3 / static_cast<float>(inputs))](float x) { return x * reach; };
    }
    std::vector<float> values = hashed_noise(variable, seed);
    std::ranges::transform(values, values.begin(), scaled);
    if (variable.dtype() == tw::i32) {
      engine.write(variable, std::vector<std::int32_t>(values.begin(), values.end()));
    } else {
      engine.write(variable, values);
    }
  }
}

using NetworkBuilder = void (*)(tw::Graph&, const Network&);

// The first sample is checked against itself alone, with plain reductions for every product. Each
// peer then checks results from the whole batch against its own.
void run_network(Trial& trial, const char* workload, NetworkBuilder add, Network network) {
  const Index seed = trial.setup().conditions.seed;
  network.batch = trial.sized({network.batch}, 1, {1})[0];
  network.transformer.layers = std::min<Index>(trial.sized({12}, 1, {12})[0], 12);
  const auto started = [&](tw::Graph& graph, const Network& sized, const tw::Options& options) {
    add(graph, sized);
    tw::Engine engine(graph, options);
    fill_network(engine, graph, sized, seed);
    engine.run();
    return engine;
  };
  tw::Engine engine = started(trial.graph, network, trial.setup().options);
  if (const std::filesystem::path& folder = trial.setup().graph_folder; !folder.empty()) {
    std::filesystem::create_directories(folder);
    trial.graph.save(folder / (trial.record.name + ".json"));
  }
  const std::vector<double> results = engine.read<double>(trial.graph.find("out"));

  tw::Graph alone;
  Network first = network;
  first.batch = 1;
  tw::Engine plain =
      started(alone, first, with_choices(trial, {{"contraction", 0}, {"attention", 0}}));
  const std::vector<double> expected = plain.read<double>(alone.find("out"));
  const double largest =
      std::abs(std::ranges::max(expected, {}, [](double x) { return std::abs(x); }));
  for (std::size_t at = 0; at < expected.size(); ++at) {
    if (std::abs(results[at] - expected[at]) < network_rounding * largest) continue;
    throw tw::Error(fmt::format("element {} is {}, and plain reductions give {}", at, results[at],
                                expected[at]));
  }

  std::vector<std::string> samples;
  for (const Shape& index : trial.sample_indices({std::ssize(results)}, 64))
    samples.push_back(fmt::format("[{}, {}]", index[0], results[index[0]]));
  trial.peers_run(
      fmt::format("torch_networks.{}", workload),
      fmt::format(R"("seed": {}, "layers": {}, "tolerance": {}, "samples": [{}])", seed,
                  network.transformer.layers, network_rounding, fmt::join(samples, ", ")));
  trial.record.inputs = {{{network.batch, network.length}, tw::f16}};
  trial.record.unit = Unit::microseconds;
  trial.record.work = 1;
  trial.record.seconds = seconds_on(engine);
}

Case attention_case(Index depth, bool is_causal) {
  return {fmt::format("attention/{}{}", depth, is_causal ? "-causal" : ""),
          [=](Trial& trial) { attend(trial, depth, is_causal); }};
}

void resnet50_inference(Trial& trial) {
  run_network(trial, "resnet50", add_resnet50, {trial.draw(6, 10) * 8, 224});
}

void bert_base(Trial& trial) {
  const Index batch = trial.draw(2, 6) * 8, length = trial.draw(8, trial.on_cpu() ? 12 : 32) * 16;
  run_network(trial, "bert", add_bert, {batch, length});
}

void vit_base(Trial& trial) { run_network(trial, "vit", add_vit, {trial.draw(4, 10) * 8, 224}); }

void gpt2_step(Trial& trial) {
  run_network(trial, "decoder_step", add_decoder_step,
              {.length = trial.draw(512, 1024), .transformer = {.words = 50257}});
}

}  // namespace

Cases network_cases() {
  return {attention_case(64, false), attention_case(64, true),         attention_case(128, false),
          attention_case(128, true), {"resnet50", resnet50_inference}, {"bert-base", bert_base},
          {"vit-base", vit_base},    {"gpt2-step", gpt2_step}};
}

}  // namespace bench
