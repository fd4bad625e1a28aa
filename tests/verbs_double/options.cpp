#include <cstdio>
#include <cstdlib>
#include <sstream>

#include "double.hpp"

namespace verbs_double {

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "verbs double: %s\n", rule);
  std::abort();
}

Options Options::read() {
  Options options;
  const std::map<std::string, bool*> flags{{"roce", &options.roce},
                                           {"grh", &options.grh},
                                           {"no_srq", &options.no_srq},
                                           {"memlock", &options.memlock}};
  const std::map<std::string, long*> numbers{{"mtu", &options.mtu},           {"path_mtu", &options.path_mtu},
                                             {"inline", &options.max_inline}, {"glitch", &options.glitch},
                                             {"drop1", &options.drop[0]},     {"drop2", &options.drop[1]},
                                             {"down1", &options.down[0]},     {"down2", &options.down[1]},
                                             {"stall1", &options.stall[0]},   {"stall2", &options.stall[1]}};
  const char* text = std::getenv("VERBS_DOUBLE");
  std::istringstream items(text ? text : "");
  for (std::string item; std::getline(items, item, ',');) {
    const std::string name = item.substr(0, item.find('='));
    require(name == item ? flags.contains(name) : numbers.contains(name), "VERBS_DOUBLE has an unknown item");
    if (name == item)
      *flags.at(name) = true;
    else
      *numbers.at(name) = std::stol(item.substr(name.size() + 1));
  }
  return options;
}

// Never destroyed, because its thread runs until the process ends.
Adapter& adapter() {
  static Adapter* const only = new Adapter;
  return *only;
}

}  // namespace verbs_double
