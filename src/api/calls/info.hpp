// Info objects.
#pragma once

#include "api/body.hpp"

namespace weft::api {

// The contents of MPI_INFO_ENV.
Info environment_info(State& state);

namespace calls {

void info_create(State&, Out<InfoObject> made);
void info_create_env(State&, int argc, char** argv, Out<InfoObject> made);
void info_dup(State&, const InfoObject& object, Out<InfoObject> copy);
void info_free(State&, const InOut<InfoObject>& object);
void info_set(State&, InfoObject& object, std::string_view key, std::string_view value);
void info_delete(State&, InfoObject& object, std::string_view key);
void info_get_string(State&, const InfoObject& object, std::string_view key, int& capacity, Arg<char*> value,
                     int& found);
void info_get(State&, const InfoObject& object, std::string_view key, int max_length, Arg<char*> value,
              int& found);
void info_get_valuelen(State&, const InfoObject& object, std::string_view key, int& length, int& found);
void info_get_nkeys(State&, const InfoObject& object, int& count);
void info_get_nthkey(State&, const InfoObject& object, int n, OutString key);

}  // namespace calls
}  // namespace weft::api
