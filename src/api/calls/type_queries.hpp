// Queries of datatypes and addresses, and the element counts of a status.
#pragma once

#include "api/body.hpp"

namespace weft::api::calls {

void type_size(State&, const Datatype&, const OutSize& size);
void type_get_extent(State&, const Datatype&, const OutSize& lower_bound, const OutSize& extent);
void type_get_true_extent(State&, const Datatype&, const OutSize& lower_bound, const OutSize& extent);
void type_extent(State&, const Datatype&, const OutSize& extent);
void type_lb(State&, const Datatype&, const OutSize& bound);
void type_ub(State&, const Datatype&, const OutSize& bound);

void type_get_envelope(State&, const Datatype&, int& integers, int& addresses, int& datatypes, int& combiner);
void type_get_large_envelope(State&, const Datatype&, const OutSize& integers, const OutSize& addresses,
                             const OutSize& large_counts, const OutSize& datatypes, int& combiner);
void type_get_contents(State&, const Datatype&, int, int, int, std::span<int> integers, OutSizes addresses,
                       OutTypes);
void type_get_large_contents(State&, const Datatype&, Size, Size, Size, Size, std::span<int> integers,
                             OutSizes addresses, OutSizes large_counts, OutTypes);

void get_address(State&, const void* location, const OutSize& address);
Size aint_add(State&, Size base, Size displacement);
Size aint_diff(State&, Size address, Size base);

void get_count(State&, UserStatus, const Datatype&, const OutSize& count);
void get_elements(State&, UserStatus, const Datatype&, const OutSize& count);
void status_set_elements(State&, UserStatus, const Datatype&, Size count);

}  // namespace weft::api::calls
