/* Ways to hang, by name. Each rank prints its pid first. */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IS(name) (strcmp(argv[1], name) == 0)

static void receive(int source, int tag, MPI_Comm comm) {
    int word;
    MPI_Recv(&word, 1, MPI_INT, source, tag, comm, MPI_STATUS_IGNORE);
}

static void *receive_tag_2(void *peer) {
    receive(*(int *)peer, 2, WORLD);
    return NULL;
}

int main(int argc, char **argv) {
    int rank, size, word = 0, level;
    MPI_Init_thread(&argc, &argv, IS("threads") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    MPI_Barrier(WORLD);
    printf("%d\n", (int)getpid());
    fflush(stdout);

    if (IS("receive-first")) {
        receive(previous, 7, WORLD);
        MPI_Send(&word, 1, MPI_INT, next, 7, WORLD);
    } else if (IS("send-first")) {
        MPI_Ssend(&word, 1, MPI_INT, next, 7, WORLD);
        receive(previous, 7, WORLD);
    } else if (IS("tag")) {
        if (rank == 0) MPI_Send(&word, 1, MPI_INT, 1, 7, WORLD);
        if (rank == 1) receive(0, 8, WORLD);
    } else if (IS("communicator")) {
        MPI_Comm reversed;
        MPI_Comm_split(WORLD, 0, -rank, &reversed);
        MPI_Comm_set_name(reversed, "reversed");
        if (rank == 0) MPI_Send(&word, 1, MPI_INT, 1, 7, WORLD);
        if (rank == 1) MPI_Probe(size - 1, 7, reversed, MPI_STATUS_IGNORE);
    } else if (IS("barrier")) {
        if (rank != 2) MPI_Barrier(WORLD);
    } else if (IS("mismatch")) {
        if (rank == 0) MPI_Bcast(&word, 1, MPI_INT, 1, WORLD);
        else MPI_Reduce(&word, &level, 1, MPI_INT, MPI_SUM, 1, WORLD);
    } else if (IS("late")) {
        if (rank == 0) raise(SIGSTOP);
        if (rank == 1) pause();
        MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, WORLD);
    } else if (IS("any")) {
        /* No deadlock: rank 2 sends once the file exists. */
        if (rank == 0) {
            int words[2], which;
            MPI_Request requests[2];
            for (int i = 0; i < 2; i++) MPI_Irecv(&words[i], 1, MPI_INT, i + 1, 0, WORLD, &requests[i]);
            MPI_Waitany(2, requests, &which, MPI_STATUS_IGNORE);
            MPI_Send(&word, 1, MPI_INT, 1, 0, WORLD);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        } else {
            if (rank == 1) receive(MPI_ANY_SOURCE, 0, WORLD);
            while (access("go", F_OK) != 0) usleep(20000);
            MPI_Send(&word, 1, MPI_INT, 0, 0, WORLD);
        }
    } else if (IS("poll")) {
        MPI_Request request;
        MPI_Irecv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 5, WORLD, &request);
        for (int done = 0; !done; usleep(1000)) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    } else if (IS("spawn")) {
        MPI_Comm other;
        MPI_Comm_get_parent(&other);
        if (other == MPI_COMM_NULL)
            MPI_Comm_spawn(argv[0], argv + 1, 1, MPI_INFO_NULL, 0, WORLD, &other, MPI_ERRCODES_IGNORE);
        receive(0, 7, other);
    } else if (IS("threads")) {
        pthread_t thread;
        pthread_create(&thread, NULL, receive_tag_2, &next);
        receive(next, 1, WORLD);
    }
    MPI_Finalize();
    return 0;
}
