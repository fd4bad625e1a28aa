"""Two ranks hang beside an idle thread. The test finds the lines by their comments.

    hang.py exchange|raises       with mpi4py and NumPy
    hang.py PATH_OF_LIBMPI_ABI    with any Python"""
import ctypes
import sys
import threading

threading.Thread(target=threading.Event().wait, daemon=True).start()


def with_mpi4py(case):
    import numpy
    from mpi4py import MPI
    world = MPI.COMM_WORLD
    numpy.ones((200, 200)) @ numpy.ones((200, 200))
    if case == "raises" and world.rank == 1:
        raise ValueError("bad input")
    world.recv(source=1 - world.rank)  # receives


def données(mpi, world, rank):
    for _ in range(2):
        if rank.value > 1:
            continue
        yield mpi.MPI_Probe(1 - rank.value, 0, world, None)  # probes


def with_ctypes(path):
    mpi, world, rank = ctypes.CDLL(path), ctypes.c_void_p(0x101), ctypes.c_int()
    mpi.MPI_Init_thread(None, None, 1 << 20, ctypes.byref(rank))
    mpi.MPI_Comm_rank(world, ctypes.byref(rank))
    list(données(mpi, world, rank))  # iterates


(with_ctypes if "/" in sys.argv[1] else with_mpi4py)(sys.argv[1])  # starts
