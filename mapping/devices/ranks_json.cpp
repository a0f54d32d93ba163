// What each rank of a job would hold and exchange, worked out with no job running.
#include <tbb/parallel_for.h>
#include <nlohmann/json.hpp>

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "graph/base/error.hpp"
#include "mapping/devices/communication_plan.hpp"
#include "mapping/devices/places.hpp"
#include "mapping/partition/lifetimes.hpp"

namespace tilewright {
namespace detail {
namespace {

using RanksJson = nlohmann::ordered_json;

// For a key that is known to be new: operator[] would search all the others.
void add_member(RanksJson& object, const std::string& key, RanksJson value) {
  object.get_ref<RanksJson::object_t&>().emplace_back(key, std::move(value));
}

struct RankSummary {
  Index variable_bytes = 0;
  std::vector<std::map<int, Index>> sent, received;  // [phase][rank], in bytes
  std::vector<bool> gathers;                         // [phase]
};

RanksJson boxes_json(const std::vector<Box>& boxes) {
  RanksJson all = RanksJson::array();
  for (const Box& box : boxes) {
    RanksJson& entry = all.emplace_back();
    entry["begin"] = Shape(box.begin.begin(), box.begin.end());
    entry["end"] = Shape(box.end.begin(), box.end.end());
  }
  return all;
}

std::vector<RankSummary> summarise(const Plan& plan, std::size_t variables) {
  RankPlaces ranks;
  while (ranks.places() < plan.places) ranks.firsts.push_back(ranks.places() + 1);
  const auto nobody_asks = [](const std::vector<Shape>& each) {
    return std::vector<Shape>(each.size());
  };
  const std::set<int> repeated = repeated_blocks(plan.programs);
  std::vector<RankSummary> summaries(plan.places);
  tbb::parallel_for(0, static_cast<int>(plan.places), [&](int rank) {
    RankSummary& summary = summaries[rank];
    std::vector<Shard> shards;
    shards.push_back(shard_of(plan, rank));
    for (const LocalBuffer& local : shards.front().local_buffers) {
      if (!local.owned || std::cmp_greater_equal(local.buffer, variables)) break;
      summary.variable_bytes += local.box.volume() * size_of(plan.buffers[local.buffer].dtype);
    }
    std::vector<RankPhase> phases = take_phases(plan, shards);
    hoist_fixed_transfers(plan, repeated, shards, phases);
    const std::vector<CommunicationPlan> communication =
        communication_plans(plan, ranks, rank, shards, phases, nobody_asks);
    summary.sent.resize(communication.size());
    summary.received.resize(communication.size());
    for (std::size_t phase = 0; phase < communication.size(); ++phase) {
      summary.gathers.push_back(!communication[phase].gather_offsets.empty());
      for (const auto& [sender, message] : communication[phase].from) {
        summary.received[phase][sender] = message.bytes;
      }
    }
  });
  for (int rank = 0; rank < plan.places; ++rank) {
    for (std::size_t phase = 0; const auto& from : summaries[rank].received) {
      for (const auto& [sender, bytes] : from) summaries[sender].sent[phase][rank] = bytes;
      ++phase;
    }
  }
  return summaries;
}

// A step runs each statement of the program once.
RanksJson step_json(const RankSummary& rank, const std::vector<std::size_t>& phases,
                    std::set<int>& neighbours) {
  Index messages = 0, sent = 0, received = 0, collectives = 0;
  for (const std::size_t phase : phases) {
    messages += std::ssize(rank.sent[phase]);
    collectives += rank.gathers[phase] ? 1 : 0;
    for (const auto& [other, bytes] : rank.sent[phase]) {
      sent += bytes;
      neighbours.insert(other);
    }
    for (const auto& [other, bytes] : rank.received[phase]) {
      received += bytes;
      neighbours.insert(other);
    }
  }
  RanksJson step;
  step["messages_sent"] = messages;
  step["bytes_sent"] = sent;
  step["bytes_received"] = received;
  step["collectives"] = collectives;
  return step;
}

using ProgramPhases = std::map<std::string, std::vector<std::size_t>>;  // of one step of each

ProgramPhases phases_of_programs(const Plan& plan) {
  const std::vector<std::size_t> firsts = first_phases(plan);
  std::map<int, std::size_t> fixed;  // [repeated block]: its hoisted phase
  for (const int block : repeated_blocks(plan.programs))
    fixed.emplace(block, firsts.back() + fixed.size());
  ProgramPhases programs;
  for (const auto& [name, steps] : plan.programs) {
    if (plan.subprograms.contains(name)) continue;
    std::vector<std::size_t>& phases = programs[name];
    for_each_step_reached(steps, [&](const Step& step) {
      if (step.block < 0) return;
      if (fixed.contains(step.block)) phases.push_back(fixed.at(step.block));
      for (auto at = firsts[step.block]; at < firsts[step.block + 1]; ++at) phases.push_back(at);
    });
  }
  return programs;
}

std::string rank_line(const Plan& plan, std::size_t variables, const ProgramPhases& programs,
                      int rank, const RankSummary& summary) {
  RanksJson owned = RanksJson::object(), steps = RanksJson::object();
  owned.get_ref<RanksJson::object_t&>().reserve(variables);
  for (std::size_t buffer = 0; buffer < variables; ++buffer) {
    add_member(owned, plan.buffers[buffer].name,
               boxes_json(plan.distributions[buffer].owned(rank)));
  }
  std::set<int> neighbours;
  for (const auto& [name, phases] : programs) {
    add_member(steps, name, step_json(summary, phases, neighbours));
  }
  RanksJson entry = RanksJson::object();
  entry.get_ref<RanksJson::object_t&>().reserve(5);  // growing would copy the members
  entry["rank"] = rank;
  entry["variables"] = std::move(owned);
  entry["variable_bytes"] = summary.variable_bytes;
  entry["neighbours"] = neighbours;
  entry["per_step"] = std::move(steps);
  return entry.dump(-1, ' ', false, RanksJson::error_handler_t::replace);
}

}  // namespace
}  // namespace detail

std::string ranks_json(const Graph& graph, int ranks) {
  using namespace detail;
  constexpr int most_ranks = 1 << 16;
  if (ranks < 1 || ranks > most_ranks) {
    fail("ranks_json: cannot plan for {} ranks; give 1 to {}", ranks, most_ranks);
  }
  Lowered lowered = lower(dataflow_of(graph));
  const Places places = device_places(graph, lowered, std::vector(ranks, 1.0));
  const Plan plan = partition(std::move(lowered), places);
  const ProgramPhases programs = phases_of_programs(plan);
  const std::size_t variables = dataflow_of(graph).variables.size();
  const std::vector<RankSummary> summaries = summarise(plan, variables);

  // Each rank is serialised on its own: one document of thousands would be slow, and serial.
  std::vector<std::string> lines(ranks);
  tbb::parallel_for(0, ranks, [&](int rank) {
    lines[rank] = rank_line(plan, variables, programs, rank, summaries[rank]);
  });
  std::string document = R"({"format":"tilewright-ranks","version":1,"ranks":[)";
  for (int rank = 0; rank < ranks; ++rank) document.append(rank == 0 ? "\n" : ",\n") += lines[rank];
  return document + "\n]}\n";
}

}  // namespace tilewright
