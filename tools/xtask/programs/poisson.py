"""Solves a small Poisson problem many times by conjugate gradients."""

import time

from petsc4py import PETSc

SIDE = 40
SOLVES = 300

matrix = PETSc.Mat().createAIJ(SIDE * SIDE, nnz=5)
for row in range(*matrix.getOwnershipRange()):
    matrix[row, row] = 4
    left, right = row % SIDE > 0, (row + 1) % SIDE > 0
    for column, exists in (row - 1, left), (row + 1, right), (row - SIDE, True), (row + SIDE, True):
        if exists and 0 <= column < SIDE * SIDE:
            matrix[row, column] = -1
matrix.assemble()
solution, load = matrix.createVecs()
load.set(1)

solver = PETSc.KSP().create()
solver.setOperators(matrix)
solver.setType("cg")
solver.getPC().setType("jacobi")
solver.setTolerances(rtol=1e-10)
solver.solve(load, solution)

start = time.perf_counter()
for _ in range(SOLVES):
    solver.solve(load, solution)
seconds = time.perf_counter() - start
assert (matrix * solution - load).norm() < 1e-6
PETSc.Sys.Print("solved in", seconds)
