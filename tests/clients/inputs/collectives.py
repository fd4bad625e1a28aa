"""Uses mpi4py and parallel HDF5, and prints what any MPI must give."""
import h5py
import numpy
from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size

total = numpy.zeros(1000)
world.Allreduce(numpy.arange(1000.0) * (rank + 1), total)
neighbour = world.sendrecv({"from": rank}, (rank + 1) % size)
window = MPI.Win.Allocate(8, comm=world)
window.Fence()
window.Put(numpy.array([rank + 0.5]), (rank + 1) % size)
window.Fence()
received = numpy.frombuffer(window.tomemory())[0]
window.Free()

with h5py.File("table.h5", "w", driver="mpio", comm=world) as file:
    table = file.create_dataset("table", (500, size), "f8")
    with table.collective:
        table[:, rank] = numpy.arange(500.0) + 1000 * rank
with h5py.File("table.h5", "r", driver="mpio", comm=world) as file:
    column = file["table"][:, size - 1 - rank].sum()

for row in world.gather((total.sum(), neighbour, received, column)) or []:
    print("result", row)
