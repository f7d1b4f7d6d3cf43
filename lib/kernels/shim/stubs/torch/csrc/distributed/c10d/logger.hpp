// The real header brings in all of autograd and RPC. ProcessGroupGloo.hpp needs this one name from it, for a member
// that only libtorch's own code creates and destroys.
#pragma once

namespace c10d {
struct ProcessGroupStatus {};
}
