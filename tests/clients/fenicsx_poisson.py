"""Solves a Poisson problem in FEniCSx, and prints the L2 error. Its answer lies in the element space."""
import math

import ufl
from dolfinx import fem, mesh
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI

square = mesh.create_unit_square(MPI.COMM_WORLD, 16, 16)
space = fem.functionspace(square, ("Lagrange", 2))
exact = fem.Function(space)
exact.interpolate(lambda x: 1 + x[0] ** 2 + 2 * x[1] ** 2)

square.topology.create_connectivity(1, 2)
boundary = fem.locate_dofs_topological(space, 1, mesh.exterior_facet_indices(square.topology))
u, v = ufl.TrialFunction(space), ufl.TestFunction(space)
problem = LinearProblem(ufl.dot(ufl.grad(u), ufl.grad(v)) * ufl.dx, -6 * v * ufl.dx,
                        bcs=[fem.dirichletbc(exact, boundary)], petsc_options_prefix="poisson_",
                        petsc_options={"ksp_type": "cg", "pc_type": "jacobi", "ksp_rtol": 1e-13})
answer = problem.solve()

error = math.sqrt(square.comm.allreduce(fem.assemble_scalar(fem.form((answer - exact) ** 2 * ufl.dx))))
if square.comm.rank == 0:
    print(square.comm.size, error)
