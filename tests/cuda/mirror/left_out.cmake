# Programs, and cases as PROGRAM:CASE, that cannot run under the layer.
set(left_out
    # These pass no buffer that holds data.
    environment/exceptions environment/objects environment/queries
    # Each rank would write 2 GiB three times over: the buffer, its mirror, and the mirror's shadow.
    coll/large:broadcast_and_reduce)
