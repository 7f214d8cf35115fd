// TensorFlow includes this file when SELECTIVE_REGISTRATION is defined, to ask what it should register.
//
// Before it includes a source, a unit defines two lists of words, with a space around every word:
//   TENSORSMITH_OPERATORS     the operators that it should register, such as " Relu Relu6 "
//   TENSORSMITH_UNUSED_TYPES  the C++ names of the types that no graph uses, such as " double half "
// So a change of models recompiles only the files whose own lists change.

#ifndef TENSORSMITH_OPS_TO_REGISTER_H_
#define TENSORSMITH_OPS_TO_REGISTER_H_

#include <cstddef>
#include <string_view>

namespace tensorsmith {

constexpr bool IsWordCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

constexpr bool IsListed(std::string_view word, std::string_view list) {
  for (std::size_t start = 1; start + word.size() < list.size(); ++start) {
    if (list[start - 1] == ' ' && list[start + word.size()] == ' ' &&
        list.substr(start, word.size()) == word) {
      return true;
    }
  }
  return false;
}

// Whether a class such as "BinaryOp<CPUDevice, functor::add<double>>" has one of `types` in its name.
constexpr bool MentionsAny(std::string_view class_name, std::string_view types) {
  std::size_t start = 0;
  for (std::size_t end = 0; end <= class_name.size(); ++end) {
    if (end < class_name.size() && IsWordCharacter(class_name[end])) continue;
    if (end > start && IsListed(class_name.substr(start, end - start), types)) return true;
    start = end + 1;
  }
  return false;
}

}  // namespace tensorsmith

#define SHOULD_REGISTER_OP(op) ::tensorsmith::IsListed(op, TENSORSMITH_OPERATORS)
#define SHOULD_REGISTER_OP_KERNEL(class_name) \
  (!::tensorsmith::MentionsAny(class_name, TENSORSMITH_UNUSED_TYPES))
#define SHOULD_REGISTER_OP_GRADIENT false

#endif  // TENSORSMITH_OPS_TO_REGISTER_H_
