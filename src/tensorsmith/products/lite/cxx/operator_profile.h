// Records how long each operator of an interpreter takes, for `tensorsmith bench --profile`.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "tensorflow/lite/core/api/profiler.h"

namespace tflite {

class OperatorProfile : public Profiler {
 public:
  // Kind, subgraph, position, text and seconds. The kinds are:
  //   "builtin"  a node that ran in Lite's own kernel, with its name; the position is the node's number
  //   "xnnpack"  an operator of XNNPACK, with its name; the position counts from 0 in each partition
  //   "refused"  a node that the delegate left out, with the reason
  using Event = std::tuple<std::string, int64_t, int64_t, std::string, double>;

  // Returns the events since the last call.
  std::vector<Event> Take() { return std::exchange(events_, {}); }

  uint32_t BeginEvent(const char* tag, EventType type, int64_t node, int64_t subgraph) override {
    if (type != EventType::OPERATOR_INVOKE_EVENT) return 0;
    events_.emplace_back("builtin", subgraph, node, tag, 0.0);
    started_.push_back(Clock::now());
    return events_.size();
  }

  void EndEvent(uint32_t handle) override {
    if (handle == 0) return;
    std::get<double>(events_[handle - 1]) = std::chrono::duration<double>(Clock::now() - started_.back()).count();
    started_.pop_back();
  }

  void AddEvent(const char* tag, EventType type, uint64_t microseconds, int64_t position, int64_t subgraph) override {
    if (type == EventType::DEFAULT) events_.emplace_back("refused", subgraph, position, tag, 0.0);
    if (type == EventType::DELEGATE_PROFILED_OPERATOR_INVOKE_EVENT) {
      events_.emplace_back("xnnpack", subgraph, position, tag, microseconds * 1e-6);
    }
  }

 private:
  using Clock = std::chrono::steady_clock;
  std::vector<Event> events_;
  std::vector<Clock::time_point> started_;  // a loop's operators begin and end inside the loop's own event
};

}  // namespace tflite
