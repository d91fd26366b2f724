// The definition of every Task, for the back ends that compile them.
#pragma once

#include "kernels/common/exchange.hpp"
#include "kernels/common/move.hpp"
#include "kernels/common/polled_norm.hpp"
#include "kernels/common/reduce.hpp"
#include "kernels/common/round.hpp"
#include "kernels/common/signal_wait.hpp"
#include "kernels/common/spoil.hpp"
#include "kernels/common/spread_scales.hpp"
#include "kernels/common/task.hpp"
