#include "api/tool_interface.hpp"

namespace weft::api {
namespace {

template <class T>
TypedBytes number_as(TypeId type, T value) {
  return {type, std::string(reinterpret_cast<const char*>(&value), sizeof value)};
}

TypedBytes encode_setting(bool value) { return number_as<int>(TypeId::mpi_int, value); }
TypedBytes encode_setting(Size value) { return number_as(TypeId::mpi_count, value); }
TypedBytes encode_setting(double value) { return number_as(TypeId::mpi_double, value); }
TypedBytes encode_setting(const std::string& text) { return {TypeId::mpi_char, text + '\0'}; }

TypedBytes encode_setting(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? "" : ",") + item;
  return encode_setting(text);
}

template <Size Traffic::*field>
Size total_traffic(Process& process) {
  Size total = 0;
  for (const auto& transport : process.network().transports())
    for (const Traffic& traffic : transport->traffic()) total += traffic.*field;
  return total;
}

}  // namespace

std::vector<ControlVariable> control_variables(const Settings& settings) {
  return {
#define WEFT_SETTING(field, name, kind, fallback, help) {name, help, encode_setting(settings.field)},
#include "base/settings.def"
  };
}

std::span<const PerformanceVariable> performance_variables() {
  static constexpr PerformanceVariable all[] = {
      {"messages_sent", "Messages given to the transports, including Weft's own.", true,
       total_traffic<&Traffic::messages>},
      {"bytes_sent", "Bytes given to the transports.", true, total_traffic<&Traffic::bytes>},
      {"unexpected_messages", "Messages that have arrived and wait for their receives.", false,
       [](Process& process) -> Size { return std::ssize(process.messenger().unexpected_messages()); }},
  };
  return all;
}

}  // namespace weft::api
