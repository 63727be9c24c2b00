#pragma once

#include <type_traits>
#include <utility>

namespace smalti {

template <class Signature>
class FunctionRef;

/// A borrowed callable for parameters. Unlike std::function, it never allocates.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class F, class = std::enable_if_t<std::is_invocable_r_v<Result, const F&, Args...>>>
  FunctionRef(const F& callable)
      : callable_(&callable), call_([](const void* erased, Args... args) -> Result {
          return (*static_cast<const F*>(erased))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Args...);
};

}  // namespace smalti
