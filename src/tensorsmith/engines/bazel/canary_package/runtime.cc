// Uses the parts of libstdc++ and glibc whose symbol versions changed in recent releases and which
// TensorFlow uses too, so that this code needs as new a runtime as the wheel will. C++11 only.

#include "tensorsmith_canary/runtime.h"

#include <cmath>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <iostream>  // GLIBCXX_3.4.32
#include <mutex>
#include <sstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace {

// A call that may throw, where none is allowed to: CXXABI_1.3.15.
std::string Spell(long long value) noexcept {
  std::ostringstream stream;  // GLIBCXX_3.4.26
  stream << "=" << value;
  std::string text = stream.str();
  return text.replace(0, 1, text.c_str(), 0);  // GLIBCXX_3.4.31
}

long long AddSquares(int count) {
  std::vector<float> values;
  for (int i = 0; i < count; ++i) values.push_back(i);
  std::vector<float> squares(values);  // GLIBCXX_3.4.29
  for (float& value : squares) value *= value;  // vectorised for the planned CPU
  long long sum = 0;
  for (float square : squares) sum += static_cast<long long>(square);
  volatile double one = 1.0;  // the newer pow, fmod and hypot of glibc 2.29 to 2.38
  return sum * std::llround(std::pow(one, one) + std::fmod(one, one) * std::hypot(one, one));
}

}  // namespace

long long SumOfSquares(int count) {
  std::mutex mutex;
  std::condition_variable finished;
  std::exception_ptr answer;  // CXXABI_1.3.13
  std::unique_lock<std::mutex> lock(mutex);
  std::thread worker([&] {  // GLIBCXX_3.4.22, GLIBC_2.34
    std::lock_guard<std::mutex> guard(mutex);
    answer = std::make_exception_ptr(std::runtime_error(Spell(AddSquares(count))));
    finished.notify_one();
  });
  while (!answer) finished.wait(lock);  // GLIBCXX_3.4.30
  lock.unlock();
  worker.join();
  try {
    std::rethrow_exception(answer);
  } catch (const std::runtime_error& error) {
    return std::strtoll(error.what(), nullptr, 10);  // GLIBC_2.38
  }
}
