/* Two ranks that several links, or a broken one, lead between. The first argument picks a scene. */
#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include "api.h"

enum { LONGEST = 1 << 19, AT_ONCE = 12 };

static int count_of(int message) { return message % 3 == 1 ? message : LONGEST / (message + 1) + 3; }

/* Long and short messages of one tag, both ways at once, between layouts. They must match in order. */
static void traffic(void) {
    int *out[AT_ONCE], *in[AT_ONCE];
    MPI_Request requests[2 * AT_ONCE];
    MPI_Datatype spread;
    OK(MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spread));
    OK(MPI_Type_commit(&spread));
    for (int round = 0; round < 4; round++) {
        int out_step = 1 + round % 2, in_step = 1 + round / 2;
        for (int m = 0; m < AT_ONCE; m++) {
            out[m] = malloc(2 * count_of(m) * sizeof(int));
            in[m] = calloc(2 * LONGEST + 8, sizeof(int));
            for (int i = 0; i < count_of(m); i++) out[m][i * out_step] = i * 29 + m + rank;
            OK(MPI_Isend(out[m], count_of(m), out_step == 1 ? MPI_INT : spread, right, 0, WORLD,
                         &requests[2 * m]));
            OK(MPI_Irecv(in[m], LONGEST + 4, in_step == 1 ? MPI_INT : spread, left, 0, WORLD,
                         &requests[2 * m + 1]));
        }
        OK(MPI_Waitall(2 * AT_ONCE, requests, MPI_STATUSES_IGNORE));
        for (int m = 0; m < AT_ONCE; m++) {
            for (int i = 0; i < count_of(m); i++) CHECK(in[m][i * in_step] == i * 29 + m + left);
            CHECK(in[m][count_of(m) * in_step] == 0);
            free(out[m]);
            free(in[m]);
        }
    }
    OK(MPI_Type_free(&spread));
}

/* Rank 0 sends `count` messages, and gives the seconds until the last has arrived. */
static double stream(int count, int bytes) {
    char *buffer = calloc(bytes, 1);
    double start = MPI_Wtime();
    for (int i = 0; i < count; i++)
        if (rank == 0) OK(MPI_Send(buffer, bytes, MPI_BYTE, 1, 0, WORLD));
        else OK(MPI_Recv(buffer, bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Barrier(WORLD));
    free(buffer);
    return MPI_Wtime() - start;
}

static void print_listeners(void) {
    for (int fd = 0; fd < 1024; fd++) {
        struct sockaddr_in address;
        int accepts = 0;
        socklen_t size = sizeof accepts, address_size = sizeof address;
        if (!getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &accepts, &size) && accepts
            && !getsockname(fd, (struct sockaddr *)&address, &address_size)
            && address.sin_family == AF_INET)
            puts(inet_ntoa(address.sin_addr));
    }
}

int main(int argc, char **argv) {
    const char *scene = argc > 1 ? argv[1] : "traffic";
    begin(MPI_THREAD_SINGLE);
    if (strcmp(scene, "traffic") == 0) {
        traffic();
    } else if (strcmp(scene, "rate") == 0) { /* COUNT BYTES */
        int count = atoi(argv[2]), bytes = atoi(argv[3]);
        OK(MPI_Barrier(WORLD));
        double seconds = stream(count, bytes);
        if (rank == 0) printf("%.1f MB/s\n", 1e-6 * count * bytes / seconds);
    } else if (strcmp(scene, "computing") == 0) { /* SECONDS, before first contact and in a message */
        MPI_Request request;
        char *buffer = calloc(64, LONGEST);
        if (rank == 0) {
            OK(MPI_Send(buffer, 64 * LONGEST, MPI_BYTE, 1, 0, WORLD));
        } else {
            sleep(atoi(argv[2]));
            OK(MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE));
            OK(MPI_Irecv(buffer, 64 * LONGEST, MPI_BYTE, 0, 0, WORLD, &request));
            sleep(atoi(argv[2]));
            OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        }
    } else if (strcmp(scene, "cut") == 0) { /* COMMAND, which rank 1 runs after first contact */
        OK(MPI_Barrier(WORLD));
        stream(1, 1);
        if (rank == 1) CHECK(system(argv[2]) == 0);
        stream(1000, 64 * LONGEST);
    } else if (strcmp(scene, "lost") == 0) { /* COMMAND, which rank 0 runs before a short message */
        OK(MPI_Barrier(WORLD));
        stream(1, 1);
        if (rank == 0) CHECK(system(argv[2]) == 0);
        stream(1, 1);
    } else if (strcmp(scene, "late") == 0) { /* SECONDS, for which a short message lies unread */
        stream(1, 1);
        if (rank == 1) sleep(atoi(argv[2]));
        stream(1, 1);
    } else {
        CHECK(strcmp(scene, "listeners") == 0);
        OK(MPI_Barrier(WORLD));
        if (rank == 0) print_listeners();
    }
    return end();
}
