// A reference to something callable. Unlike std::function it never allocates, and owns nothing.
#pragma once

#include <utility>

namespace paddle_ext {

template <class Signature>
class Callback;

template <class Result, class... Arguments>
class Callback<Result(Arguments...)> {
 public:
  template <class Body>
  Callback(const Body& body)
      : body_(&body), call_([](const void* body, Arguments... arguments) -> Result {
          return (*static_cast<const Body*>(body))(std::forward<Arguments>(arguments)...);
        }) {}

  Result operator()(Arguments... arguments) const {
    return call_(body_, std::forward<Arguments>(arguments)...);
  }

 private:
  const void* body_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace paddle_ext
