"""Hands out small tasks as pickled objects, and now and then agrees on a total."""

import time

from mpi4py import MPI

TASKS = 30_000

world = MPI.COMM_WORLD
total = 0
world.barrier()
start = time.perf_counter()
for number in range(TASKS):
    if world.rank == 0:
        for worker in range(1, world.size):
            world.send({"task": number, "terms": [number, worker]}, worker)
        total += sum(world.recv()[1] for _ in range(1, world.size))
    else:
        task = world.recv(source=0)
        world.send((task["task"], sum(task["terms"])), 0)
    if number % 10 == 0:
        assert world.allreduce(total) == world.bcast(total)
seconds = time.perf_counter() - start
if world.rank == 0:
    print("solved in", seconds)
