// Which variables a program reads and writes, and the part of it that some of them need.
#pragma once

#include <set>

#include "autodiff/pull_back.hpp"
#include "graph/node/statement.hpp"

namespace tilewright::detail {

using Variables = std::set<NodePtr, ByAge>;

inline Program program_of(StatementPtr statement) {
  return Internals::wrap<Program>(std::move(statement));
}
inline Program program_of(const Statement& statement) {
  return program_of(std::make_shared<Statement>(statement));
}

Variables variables_in(const std::vector<NodePtr>& formulas);
Variables variables_in(const Program&);
std::vector<NodePtr> destinations_of(const Statement&);  // its own, and not its children's
Variables written_by(const Program&);

void add_all(Variables&, const Variables& more);
Variables common(const Variables&, const Variables&);
Variables without(Variables, const Variables& removed);

// The program without what does nothing for the `live` variables, and without its streams to the
// host. `live` then holds those that this part needs at its start.
Program sliced(const Program&, Variables& live);
// The same for the body of a loop, of which a further pass may follow.
Program sliced_pass(const Program&, Variables& live);
// The variables whose values at its start matter to what the program writes.
Variables read_at_start(const Program&);

}  // namespace tilewright::detail
