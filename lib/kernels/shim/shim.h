#pragma once

#include <c10/util/Exception.h>

#include <cstring>
#include <exception>

// What every entry point returns: null, or a message that the caller frees.
using Failure = char*;

// No exception may unwind into Rust.
template <typename Body>
Failure guarded(Body&& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const c10::Error& error) {
    return strdup(error.what_without_backtrace());
  } catch (const std::exception& error) {
    return strdup(error.what());
  } catch (...) {
    return strdup("libtorch threw an unknown exception");
  }
}
