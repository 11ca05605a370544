// Stands in for libascendcl.so, or libacl_rt.so.
#include "machine.h"

extern "C" {

const char* aclGetRecentErrMsg() {
  return sim::setting("mute").empty() ? sim::take_error() : nullptr;
}

const char* aclrtGetSocName() {
  thread_local std::string name;
  name = sim::setting("chip");
  return name.c_str();
}
}
