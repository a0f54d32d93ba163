#include "autodiff/reverse_program.hpp"

#include <algorithm>

namespace tilewright::detail {
namespace {

using Form = Statement::Kind;

// One statement, with what has been decided about it.
struct Turn {
  Reversal programs = {};
  std::vector<NodePtr> overwritten = {};  // views that it writes, in either direction
  Variables read_back = {};               // that its way back needs as they were before it
  bool is_loop = false;
  NodePtr condition = nullptr;  // of an if_else
  std::vector<std::vector<Turn>> sides = {};
};
using Turns = std::vector<Turn>;

bool does_nothing(const Program& program) { return flatten(Internals::node(program)).empty(); }

Index elements_in(const auto& nodes) {
  Index total = 0;
  for (const NodePtr& node : nodes) total += node->size();
  return total;
}

// The views that a turn must save. `awaited` holds the variables whose present values the way back
// will want.
std::vector<NodePtr> views_to_save(const Turn& turn, Variables& awaited) {
  add_all(awaited, turn.read_back);
  std::vector<NodePtr> views = turn.overwritten;
  std::erase_if(views,
                [&](const NodePtr& view) { return common(variables_in({view}), awaited).empty(); });
  for (const NodePtr& view : turn.overwritten) awaited.erase(view);
  return views;
}

class Reverser {
 public:
  // Only the first run of a program does all of it. A later one does what the way back needs.
  Reverser(const Reversing& given, bool is_first_run)
      : given_(given), is_first_run_(is_first_run) {}

  // `live` gets the variables that the two programs need at the start.
  Reversal reverse(const Program& program, Variables& live) const {
    Variables awaited;
    return assemble(plan(program, live), awaited);
  }

 private:
  // Last to first, since what must run depends on what is read later.
  Turns plan(const Program& program, Variables& live) const {
    const std::vector<const Statement*> steps = flatten(Internals::node(program));
    Turns turns(steps.size());
    for (std::size_t at = steps.size(); at-- > 0;) {
      const Statement& step = *steps[at];
      turns[at] = step.kind == Form::if_else ? plan_branch(step, live)
                  : step.children.empty()    ? plan_assignment(step, live)
                                             : plan_loop(step, live);
    }
    return turns;
  }

  Program way_there(const Statement& step, Variables& live) const {
    return is_first_run_ ? program_of(step) : sliced(program_of(step), live);
  }

  Turn plan_assignment(const Statement& step, Variables& live) const {
    Turn turn{{way_there(step, live), given_.adjoints.transpose(step)}};
    for (const Statement* kept : flatten(Internals::node(turn.programs.forth)))
      turn.overwritten = destinations_of(*kept);
    turn.read_back = common(variables_in(turn.programs.back), given_.originals);
    add_all(live, turn.read_back);
    return turn;
  }

  Turn plan_branch(const Statement& step, Variables& live) const {
    Variables other = live;
    Turn turn{.condition = step.tensor};
    turn.sides = {plan(program_of(step.children[0]), live),
                  plan(program_of(step.children[1]), other)};
    add_all(live, other);
    add_all(live, variables_in({step.tensor}));
    return turn;
  }

  // A pass's way back can start from the state before it, and run again what it needs of the pass.
  // Or it starts from the state after it, and every run of the pass saves what it overwrites too
  // early. A staggered scheme, such as Yee's, needs no half step that way.
  [[nodiscard]] bool should_start_after(const Program& body) const {
    const auto is_nested = [](const Statement* step) { return !step->children.empty(); };
    if (std::ranges::any_of(flatten(Internals::node(body)), is_nested)) return false;
    constexpr Index copies = 2, runs = 3;  // for each pass, of its state and of the pass itself
    // Of storing what the way back reads, and of the replays that give it.
    const auto cost_to_keep = [&](Variables read_back, const std::vector<NodePtr>& saved) {
      Index moved = copies * elements_in(common(read_back, written_by(body))) +
                    (runs + copies) * elements_in(saved);
      add_all(read_back, variables_in(saved));
      const Program replay = sliced_pass(body, read_back);
      for (const Statement* step : flatten(Internals::node(replay)))
        moved += runs * elements_in(destinations_of(*step));
      return moved;
    };
    Variables needed, unused, awaited;
    Index run_again = 0;
    for (const Turn& turn : Reverser(given_, false).plan(body, needed))
      run_again += elements_in(turn.overwritten);
    std::vector<NodePtr> saved;
    for (const Turn& turn : Reverser(given_, true).plan(body, unused))
      std::ranges::move(views_to_save(turn, awaited), std::back_inserter(saved));
    return cost_to_keep(awaited, saved) < run_again + cost_to_keep(needed, {});
  }

  Turn plan_loop(const Statement& step, Variables& live) const {
    Program body = program_of(step.children[0]);
    LoopToReverse loop{
        .times = step.times, .condition = step.tensor, .starts_after = should_start_after(body)};
    Variables needed;
    const Reversal pass = Reverser(given_, loop.starts_after).reverse(body, needed);
    Turn turn{.is_loop = true};
    if (does_nothing(pass.back) || (step.kind == Form::repeat && step.times == 0)) {
      turn.programs.forth = way_there(step, live);
    } else {
      loop.pass_back = {pass.forth, pass.back};
      if (loop.starts_after) {
        body = pass.forth;
        loop.pass_back = pass.back;
        needed = common(read_at_start(pass.back), variables_in(body));
      }
      loop.read_back = needed;
      loop.replay = sliced_pass(body, needed);
      loop.state = common(needed, written_by(body));
      turn.read_back = without(needed, loop.state);
      add_all(live, needed);
      if (step.tensor) add_all(live, variables_in({step.tensor}));
      loop.pass = is_first_run_ ? body : sliced_pass(body, live);
      turn.programs = revolve(loop, given_.checkpoints, given_.new_variable);
    }
    const Variables written =
        common(written_by({turn.programs.forth, turn.programs.back}), given_.originals);
    turn.overwritten.assign(written.begin(), written.end());
    return turn;
  }

  // First to last, since what must be saved depends on what was read earlier.
  Reversal assemble(const Turns& turns, Variables& awaited) const {
    std::vector<Program> forth, back;
    for (const Turn& turn : turns) {
      const Reversal own =
          turn.condition ? assemble_branch(turn, awaited) : with_saves(turn, awaited);
      forth.push_back(own.forth);
      back.push_back(own.back);
    }
    std::ranges::reverse(back);
    return {sequence(forth), sequence(back)};
  }

  Reversal with_saves(const Turn& turn, Variables& awaited) const {
    std::vector<std::pair<Tensor, Tensor>> saves, restores;
    for (const NodePtr& view : views_to_save(turn, awaited)) {
      saves.emplace_back(given_.new_variable(view->dtype, view->shape), tensor_of(view));
      restores.emplace_back(saves.back().second, saves.back().first);
    }
    const auto& [forth, back] = turn.programs;
    if (saves.empty()) return turn.programs;
    return {{assign(saves), forth},
            turn.is_loop ? Program{back, assign(restores)} : Program{assign(restores), back}};
  }

  Reversal assemble_branch(const Turn& turn, Variables& awaited) const {
    Variables other = awaited;
    const Reversal then = assemble(turn.sides[0], awaited),
                   otherwise = assemble(turn.sides[1], other);
    add_all(awaited, other);
    const Tensor condition = tensor_of(turn.condition);
    if (does_nothing({then.back, otherwise.back}))
      return {if_else(condition, then.forth, otherwise.forth), {}};
    const Tensor taken = given_.new_variable(boolean, {});
    return {{assign(taken, condition), if_else(taken, then.forth, otherwise.forth)},
            if_else(taken, then.back, otherwise.back)};
  }

  const Reversing& given_;
  bool is_first_run_;
};

}  // namespace

Reversal reverse_program(const Program& program, const Reversing& given) {
  Variables live;
  return Reverser(given, true).reverse(program, live);
}

}  // namespace tilewright::detail
