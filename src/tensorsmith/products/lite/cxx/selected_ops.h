// Read ahead of TensorFlow Lite's two operator tables for --ops-from. An operator that was not selected is
// registered as a stub, so its kernel is never referred to and a model that needs it is told why it fails.
#pragma once

#include <string_view>

#include "selection.h"  // kSelectedBuiltins and kSelectedCustoms
#include "tensorflow/lite/mutable_op_resolver.h"

namespace tensorsmith {

template <typename List, typename Item>
constexpr bool Contains(const List& list, Item item) {
  for (const auto& member : list) {
    if (member == item) return true;
  }
  return false;
}

inline TfLiteStatus ReportMissing(TfLiteContext* context, const char* name) {
  context->ReportError(context,
                       "This build has no %s operator: it was built with --ops-from for other models. "
                       "Build it again with this model added to --ops-from.\n",
                       name);
  return kTfLiteError;
}

}  // namespace tensorsmith

#define TENSORSMITH_STUB(name)                                                                                \
  [] {                                                                                                        \
    static TfLiteRegistration stub{};                                                                         \
    stub.prepare = [](TfLiteContext* context, TfLiteNode*) { return tensorsmith::ReportMissing(context, name); }; \
    return &stub;                                                                                             \
  }()

#define AddBuiltin(op, registration, ...)                                                            \
  if constexpr (tensorsmith::Contains(tensorsmith::kSelectedBuiltins, static_cast<int>(op)))         \
    AddBuiltin(op, registration, ##__VA_ARGS__);                                                     \
  else                                                                                               \
    AddBuiltin(op, TENSORSMITH_STUB(tflite::EnumNameBuiltinOperator(op)), ##__VA_ARGS__)

#define AddCustom(name, registration, ...)                                                           \
  if constexpr (tensorsmith::Contains(tensorsmith::kSelectedCustoms, std::string_view(name)))        \
    AddCustom(name, registration, ##__VA_ARGS__);                                                    \
  else                                                                                               \
    AddCustom(name, TENSORSMITH_STUB(name), ##__VA_ARGS__)
