// Tells a profiler why the XNNPACK delegate left a node to Lite's own kernels.
#pragma once

#include <cstdarg>
#include <cstdio>
#include <string>

#include "tensorflow/lite/core/api/profiler.h"
#include "tensorflow/lite/core/c/common.h"

namespace tflite {
namespace xnnpack {

// While it lives, and only if the context has a profiler, the delegate's complaints are kept and not printed.
class RefusalLog {
 public:
  explicit RefusalLog(TfLiteContext* context) : context_(context), report_error_(context->ReportError) {
    if (!context->profiler) return;
    context->ReportError = Keep;
    reason().clear();
  }

  RefusalLog(const RefusalLog&) = delete;
  RefusalLog& operator=(const RefusalLog&) = delete;
  ~RefusalLog() { context_->ReportError = report_error_; }

  static bool IsOpen(const TfLiteContext* context) { return context->ReportError == Keep; }

  void Refused(int node_index) const {
    if (!IsOpen(context_)) return;
    static_cast<Profiler*>(context_->profiler)->AddEvent(reason().c_str(), Profiler::EventType::DEFAULT, 0, node_index);
  }

 private:
  static std::string& reason() {
    static thread_local std::string text;
    return text;
  }

  static void Keep(TfLiteContext*, const char* format, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    reason() = text;
  }

  TfLiteContext* context_;
  decltype(TfLiteContext::ReportError) report_error_;
};

}  // namespace xnnpack
}  // namespace tflite
