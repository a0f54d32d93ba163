// The one include that a program needs.
#pragma once

#include <tilewright/annotations.hpp>
#include <tilewright/derivatives.hpp>
#include <tilewright/engine.hpp>
#include <tilewright/graph.hpp>
#include <tilewright/layout.hpp>
#include <tilewright/ops.hpp>
#include <tilewright/program.hpp>
#include <tilewright/report.hpp>
#include <tilewright/schedule.hpp>
#include <tilewright/target.hpp>
#include <tilewright/tensor.hpp>
#include <tilewright/types.hpp>
