"""Solves a Poisson problem on a cube in PETSc, by CG with hypre and then with Jacobi, and prints the time."""
import time

import numpy
from petsc4py import PETSc

SIDE = 64

layout = PETSc.Vec().createMPI(SIDE**3)
rows = numpy.arange(*layout.getOwnershipRange())
i, j, k = rows // SIDE**2, rows // SIDE % SIDE, rows % SIDE
steps = numpy.array([-SIDE**2, -SIDE, -1, 0, 1, SIDE, SIDE**2])
inside = numpy.stack([i > 0, j > 0, k > 0, rows >= 0, k < SIDE - 1, j < SIDE - 1, i < SIDE - 1], axis=1)
starts = numpy.concatenate([[0], numpy.cumsum(inside.sum(axis=1))]).astype(PETSc.IntType)
columns = (rows[:, None] + steps)[inside].astype(PETSc.IntType)
values = numpy.broadcast_to(numpy.where(steps == 0, 6.0, -1.0), inside.shape)[inside]
matrix = PETSc.Mat().createAIJ([layout.getSizes()] * 2, csr=(starts, columns, values))
exact, right_side = matrix.createVecs()
exact.set(1)
matrix.mult(exact, right_side)

start = time.perf_counter()
for preconditioner in ("hypre", "jacobi"):
    solver = PETSc.KSP().create()
    solver.setOperators(matrix)
    solver.setType("cg")
    solver.getPC().setType(preconditioner)
    solver.setTolerances(rtol=1e-10)
    answer = exact.duplicate()
    solver.solve(right_side, answer)
    assert (answer - exact).norm(PETSc.NormType.INFINITY) < 1e-6
PETSc.Sys.Print("seconds", time.perf_counter() - start)
