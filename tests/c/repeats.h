/* Collectives of all three forms, repeated at fixed sizes, in every order that the standard allows:
   ranks start persistent calls in different orders, and complete nonblocking ones at different times. */

enum { DEPTH = 4, WORDS = 40, PLANS = 3, MOST_RANKS = 16 };

static int summed(int step) { return size * step + size * (size - 1) / 2; }

static void repeat_collectives(MPI_Comm comm, int steps) {
    int mine[DEPTH][WORDS] = {{0}}, sums[DEPTH][WORDS], planned[PLANS], totals[PLANS];
    int sent[DEPTH][2 * MOST_RANKS], got[DEPTH][2 * MOST_RANKS];
    int counts[MOST_RANKS], places[MOST_RANKS];
    MPI_Request pending[DEPTH][2], plans[PLANS];
    CHECK(size <= MOST_RANKS);
    for (int peer = 0; peer < size; peer++) counts[peer] = 1 + (peer + rank) % 2, places[peer] = 2 * peer;
    for (int plan = 0; plan < PLANS; plan++)
        OK(MPI_Allreduce_init(&planned[plan], &totals[plan], 1, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &plans[plan]));

    for (int step = 0; step < steps; step += DEPTH) {
        for (int i = 0; i < DEPTH; i++) {
            mine[i][WORDS - 1] = step + i + rank;
            for (int peer = 0; peer < size; peer++) sent[i][2 * peer] = step + i + rank * peer;
            OK(MPI_Iallreduce(mine[i], sums[i], WORDS, MPI_INT, MPI_SUM, comm, &pending[i][0]));
            OK(MPI_Ialltoallv(sent[i], counts, places, MPI_INT, got[i], counts, places, MPI_INT, comm, &pending[i][1]));
            if (rank % 2 == 1) OK(MPI_Waitall(2, pending[i], MPI_STATUSES_IGNORE));
        }
        for (int i = 0; i < DEPTH; i++) {
            int word = rank == (step + i) % size ? step + i : -1;
            for (int turn = 0; turn < PLANS; turn++) {
                int plan = (turn + rank + i) % PLANS;
                planned[plan] = step + i + plan + rank;
                OK(MPI_Start(&plans[plan]));
            }
            OK(MPI_Bcast(&word, 1, MPI_INT, (step + i) % size, comm));
            OK(MPI_Waitall(PLANS, plans, MPI_STATUSES_IGNORE));
            CHECK(word == step + i);
            for (int plan = 0; plan < PLANS; plan++) CHECK(totals[plan] == summed(step + i + plan));
        }
        for (int i = DEPTH - 1; i >= 0; i--) {
            OK(MPI_Waitall(2, pending[i], MPI_STATUSES_IGNORE));
            CHECK(sums[i][WORDS - 1] == summed(step + i));
            for (int peer = 0; peer < size; peer++) CHECK(got[i][2 * peer] == step + i + rank * peer);
        }
    }
    for (int plan = 0; plan < PLANS; plan++) OK(MPI_Request_free(&plans[plan]));
}
