/* More than 2^32 bytes in one call, between two ranks. The arguments name the parts to run.
 *
 * A buffer is one small file mapped over and over, and then a tail of its own that lies past 4 GiB. */
#define _GNU_SOURCE
#include <sys/mman.h>
#include <unistd.h>

#include "api.h"

#define HEAD (1L << 32)
#define CHUNK (1L << 22)
#define TAIL 4096
#define TOTAL (HEAD + TAIL)

static char *buffer, *other;
static MPI_Status status;

static char *mapped(void) {
    int both = PROT_READ | PROT_WRITE, file = memfd_create("chunk", 0);
    char *start = mmap(NULL, TOTAL, both, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(start != MAP_FAILED && ftruncate(file, CHUNK) == 0);
    for (long at = 0; at < HEAD; at += CHUNK)
        CHECK(mmap(start + at, CHUNK, both, MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) != MAP_FAILED);
    return start;
}

/* Each rank's tail holds its rank plus one. */
static void fill(void) {
    memset(buffer, 0, CHUNK);
    memset(buffer + HEAD, rank + 1, TAIL);
    OK(MPI_Barrier(WORLD));
}

static int ends_with(const char *bytes, int value) { return bytes[HEAD] == value && bytes[TOTAL - 1] == value; }

static int moved_all(void) {
    MPI_Count large;
    int small;
    OK(MPI_Get_count_c(&status, MPI_BYTE, &large) || MPI_Get_count(&status, MPI_BYTE, &small));
    return large == TOTAL && small == MPI_UNDEFINED;
}

static void send_as(MPI_Count count, MPI_Datatype type) {
    if (rank == 0) OK(MPI_Send_c(buffer, count, type, 1, 0, WORLD));
    if (rank == 1) OK(MPI_Recv_c(buffer, count, type, 0, 0, WORLD, &status));
    CHECK(ends_with(buffer, 1) && (rank == 0 || moved_all()));
}

static void message(void) { send_as(TOTAL, MPI_BYTE); }

/* The tail goes first, so the layout is not one run. */
static MPI_Datatype rotated(void) {
    MPI_Datatype type;
    OK(MPI_Type_create_hindexed_c(2, (MPI_Count[]){TAIL, HEAD}, (MPI_Count[]){HEAD, 0}, MPI_BYTE, &type));
    OK(MPI_Type_commit(&type));
    return type;
}

static void layout(void) { send_as(1, rotated()); }

static void pack(void) {
    MPI_Count position = 0;
    if (rank > 0) return;
    other = other ? other : mapped();
    OK(MPI_Pack_c(buffer, TOTAL, MPI_BYTE, other, TOTAL, &position, WORLD));
    CHECK(position == TOTAL && ends_with(other, 1));
}

static void bcast(void) {
    OK(MPI_Bcast_c(buffer, TOTAL, MPI_BYTE, 1, WORLD));
    CHECK(ends_with(buffer, 2));
}

static void gather(void) {
    MPI_Count counts[2] = {HEAD, TAIL};
    OK(MPI_Allgatherv_c(MPI_IN_PLACE, 0, MPI_BYTE, buffer, counts, (MPI_Aint[]){0, HEAD}, MPI_BYTE, WORLD));
    CHECK(ends_with(buffer, 2));
}

static void reduce(void) {
    OK(MPI_Allreduce_c(MPI_IN_PLACE, buffer, TOTAL, MPI_BYTE, MPI_BOR, WORLD));
    CHECK(ends_with(buffer, 3));
}

enum Access { PUT, GET, ACCUMULATE };

static void one_sided(enum Access access, int at_origin, int at_target) {
    MPI_Win win;
    OK(MPI_Win_create_c(buffer, TOTAL, 1, MPI_INFO_NULL, WORLD, &win) || MPI_Win_fence(0, win));
    if (rank == 0 && access == PUT) OK(MPI_Put_c(buffer, TOTAL, MPI_BYTE, 1, 0, TOTAL, MPI_BYTE, win));
    if (rank == 0 && access == GET) OK(MPI_Get_c(buffer, TOTAL, MPI_BYTE, 1, 0, TOTAL, MPI_BYTE, win));
    if (rank == 0 && access == ACCUMULATE)
        OK(MPI_Accumulate_c(buffer, TOTAL, MPI_BYTE, 1, 0, TOTAL, MPI_BYTE, MPI_BOR, win));
    OK(MPI_Win_fence(0, win) || MPI_Win_free(&win));
    CHECK(ends_with(buffer, rank == 0 ? at_origin : at_target));
}

static void put(void) { one_sided(PUT, 1, 1); }
static void get(void) { one_sided(GET, 2, 2); }
static void accumulate(void) { one_sided(ACCUMULATE, 1, 3); }

/* This one needs 4 GiB of disk. */
static void file(void) {
    MPI_File file;
    OK(MPI_File_open(WORLD, "large", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
    OK(MPI_File_write_at_all_c(file, 0, buffer, rank == 0 ? TOTAL : 0, MPI_BYTE, &status) || MPI_Barrier(WORLD));
    if (rank == 1) OK(MPI_File_read_at_c(file, 0, buffer, TOTAL, MPI_BYTE, &status));
    CHECK(moved_all() && ends_with(buffer, 1));
    OK(MPI_File_close(&file));
}

int main(int count, char **words) {
#define PART(name) {#name, name}
    struct {
        const char *name;
        void (*run)(void);
    } parts[] = {PART(message), PART(layout), PART(pack), PART(bcast),      PART(gather),
                 PART(reduce),  PART(put),    PART(get),  PART(accumulate), PART(file)};
    begin(MPI_THREAD_SINGLE);
    buffer = mapped();
    for (int word = 1; word < count; word++) {
        size_t at = 0;
        while (strcmp(parts[at].name, words[word]) != 0) CHECK(++at < sizeof parts / sizeof *parts);
        fill();
        parts[at].run();
    }
    return end();
}
