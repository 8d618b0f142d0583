/* What only Open MPI's ABI has, and what its programs count on. For the headers of 4.1 and 5.0. */
#define OMPI_OMIT_MPI1_COMPAT_DECLS 0
#include "api.h"
#include <mpi-ext.h>

#define INTS(...) (int[]){__VA_ARGS__}

/* 4.1 declares the markers only if it was configured to. */
extern struct ompi_predefined_datatype_t ompi_mpi_lb, ompi_mpi_ub;

static MPI_Aint extent_of(MPI_Datatype type) {
    MPI_Aint lower, extent;
    OK(MPI_Type_get_extent(type, &lower, &extent));
    return extent;
}

static void own_datatypes(void) {
    MPI_Datatype types[] = {(MPI_Datatype)&ompi_mpi_lb, MPI_INT, (MPI_Datatype)&ompi_mpi_ub}, type;
    double pair[4] = {rank, 1, 2, 3};
    char name[MPI_MAX_OBJECT_NAME];
    OK(MPI_Type_create_struct(3, INTS(1, 2, 1), (MPI_Aint[]){-8, 0, 40}, types, &type));
    CHECK(extent_of(type) == 48 && extent_of(MPI_2COMPLEX) == 16);
    OK(MPI_Bcast(pair, 1, MPI_2DOUBLE_COMPLEX, size - 1, WORLD));
    OK(MPI_Type_get_name(MPI_2COMPLEX, name, &(int){0}));
    CHECK(pair[0] == size - 1 && !strcmp(name, "MPI_2COMPLEX"));
#ifdef MPIX_SHORT_FLOAT
    CHECK(extent_of(MPIX_SHORT_FLOAT) == 2 && extent_of(MPI_Type_f2c(75)) == 4);
#endif
}

static void every_extent_is_padded(void) {
    MPI_Datatype odd, several, old;
    MPI_Aint stride;
    MPI_Win window;
    int counts[3], combiner, one = 1;
    char *memory;
    double out[4] = {1, 2, 3, 4}, last;
    OK(MPI_Type_create_hvector(2, 1, 12, MPI_DOUBLE, &odd) || MPI_Type_contiguous(3, odd, &several));
    CHECK(extent_of(odd) == 24 && extent_of(several) == 72);
    /* The inner type's padding counts: the data end at 45, its bound at 49. */
    OK(MPI_Type_create_hvector(2, 1, 25, odd, &old));
    CHECK(extent_of(old) == 56);
    OK(MPI_Type_free(&old));
    OK(MPI_Type_get_contents(several, 1, 0, 1, counts, NULL, &old));
    OK(MPI_Type_get_envelope(old, &counts[0], &counts[1], &counts[2], &combiner));
    CHECK(combiner == MPI_COMBINER_HVECTOR && extent_of(old) == 24);
    OK(MPI_Type_get_contents(odd, 2, 1, 1, counts, &stride, &old));
    CHECK(counts[0] == 2 && stride == 12 && old == MPI_DOUBLE);
    OK(MPI_Type_create_struct(1, &one, &(MPI_Aint){0}, &odd, &several));
    OK(MPI_Type_get_envelope(several, &counts[0], &counts[1], &counts[2], &combiner));
    CHECK(combiner == MPI_COMBINER_STRUCT);
    OK(MPI_Type_create_resized(MPI_DOUBLE, 0, 9, &several));
    CHECK(extent_of(several) == 9);

    /* The target of an access reads the type in the same way. */
    OK(MPI_Type_commit(&odd) || MPI_Win_allocate(48, 1, MPI_INFO_NULL, WORLD, &memory, &window));
    OK(MPI_Win_fence(0, window) || MPI_Put(out, 4, MPI_DOUBLE, right, 0, 2, odd, window) || MPI_Win_fence(0, window));
    memcpy(&last, memory + 36, sizeof last);
    CHECK(last == 4);
    OK(MPI_Win_free(&window));
}

static void an_empty_member_takes_up_its_place(void) {
    MPI_Datatype empty, two, type;
    OK(MPI_Type_contiguous(0, MPI_DOUBLE, &empty));
    OK(MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){8, 20}, (MPI_Datatype[]){empty, empty}, &two));
    struct { int length; MPI_Aint place; MPI_Datatype member; MPI_Aint lb, extent; } cases[] = {
        {1, 41, empty, 0, 44}, {0, 41, empty, 0, 4}, {1, -9, empty, -9, 16}, {2, 100, two, 0, 132}};
    for (int i = 0; i < 4; i++) {
        MPI_Aint lb, extent, places[] = {0, cases[i].place};
        OK(MPI_Type_create_struct(2, (int[]){1, cases[i].length}, places, (MPI_Datatype[]){MPI_INT, cases[i].member}, &type));
        OK(MPI_Type_get_extent(type, &lb, &extent));
        CHECK(lb == cases[i].lb && extent == cases[i].extent);
        OK(MPI_Type_get_true_extent(type, &lb, &extent) || MPI_Type_free(&type));
        CHECK(lb == 0 && extent == 4);
    }
}

static void one_buffer_on_both_sides(int count) {
    int *all = malloc(sizeof(int) * count * size), *own = all + rank * count;
    int *counts = malloc(sizeof(int) * size), *places = malloc(sizeof(int) * size);
    MPI_Request request;
#define FILL(value) for (int i = 0; i < size * count; i++) all[i] = (value)
#define EVERY(value) for (int i = 0; i < size * count; i++) CHECK(all[i] == (value))
    for (int i = 0; i < size; i++) counts[i] = count, places[i] = i * count;
    FILL(rank);
    OK(MPI_Allgather(own, count, MPI_INT, all, count, MPI_INT, WORLD));
    EVERY(i / count);
    FILL(rank);
    OK(MPI_Iallgatherv(own, count, MPI_INT, all, counts, places, MPI_INT, WORLD, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    EVERY(i / count);
    /* The two are the same memory on rank 0 alone. */
    FILL(rank);
    OK(MPI_Allgather(rank ? memcpy(malloc(sizeof(int) * count), own, sizeof(int) * count) : own, count, MPI_INT, all,
                     count, MPI_INT, WORLD));
    EVERY(i / count);
    FILL(rank);
    OK(MPI_Gather(own, count, MPI_INT, all, count, MPI_INT, 0, WORLD));
    EVERY(rank ? rank : i / count);
    OK(MPI_Scatter(all, count, MPI_INT, all, count, MPI_INT, 0, WORLD));
    CHECK(all[count - 1] == rank);
    FILL(100 * rank + i / count);
    OK(MPI_Alltoall(all, count, MPI_INT, all, count, MPI_INT, WORLD));
    EVERY(100 * (i / count) + rank);
    FILL(1);
    OK(MPI_Allreduce(all, all, count * size, MPI_INT, MPI_SUM, WORLD));
    EVERY(size);
    OK(MPI_Scan(all, all, count * size, MPI_INT, MPI_SUM, WORLD));
    EVERY(size * (rank + 1));
    FILL(1);
    OK(MPI_Exscan(all, all, count, MPI_INT, MPI_SUM, WORLD));
    CHECK(all[0] == (rank ? rank : 1));
    FILL(i / count);
    OK(MPI_Reduce_scatter_block(all, all, count, MPI_INT, MPI_SUM, WORLD));
    CHECK(all[count - 1] == rank * size);
    /* Each rank keeps just its own block. */
    for (int i = 0; i < size; i++) counts[i] = i == rank ? count : 0;
    FILL(i);
    OK(MPI_Alltoallv(all, counts, places, MPI_INT, all, counts, places, MPI_INT, WORLD));
    EVERY(i);
    free(all), free(counts), free(places);
}

static void tolerated_arguments(void) {
    unsigned char byte = 1, sum;
    int place = -1, ranks[16];
    OK(MPI_Cart_map(WORLD, 2, INTS(0, 0), INTS(0, 0), &place));
    OK(MPI_Allreduce(&byte, &sum, 1, MPI_BYTE, MPI_SUM, WORLD));
    CHECK(place == rank && sum == size);
    /* A handle that the call ignores is never followed. */
    OK(MPI_Gather(&rank, 1, MPI_INT, ranks, 1, rank ? (MPI_Datatype)0xdead0000 : MPI_INT, 0, WORLD));
    FAILS(MPI_Barrier(NULL), MPI_ERR_COMM, "not a communicator");
    FAILS(MPI_Barrier((MPI_Comm)MPI_INT), MPI_ERR_COMM, "not a communicator");
    FAILS(MPI_Send(&byte, 1, (MPI_Datatype)MPI_SUM, 0, 0, WORLD), MPI_ERR_TYPE, "not a datatype");
}

static void errors(void) {
    int class, code, found, *last, flag;
    MPI_File file;
    CHECK(MPI_File_open(WORLD, "missing", MPI_MODE_RDONLY, MPI_INFO_NULL, &file) == MPI_ERR_NO_SUCH_FILE);
    FAILS(MPI_ERR_NO_SUCH_FILE, MPI_ERR_NO_SUCH_FILE, "missing");
    for (int known = 0; known <= 79; known++) {
        OK(MPI_Error_class(known, &found));
        CHECK(found == known);
    }
    OK(MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &flag));
    CHECK(flag && *last == MPI_ERR_LASTCODE);
    OK(MPI_Add_error_class(&class) || MPI_Add_error_code(class, &code) || MPI_Error_class(code, &found));
    CHECK(class == MPI_ERR_LASTCODE + 1 && found == class && *last == class);
}

static void handles_and_statuses(void) {
    MPI_Status status;
    MPI_Request request;
    int got[3], major, minor;
    CHECK(MPI_Comm_c2f(WORLD) == 0 && MPI_Type_f2c(39) == MPI_INT && MPI_Op_c2f(MPI_SUM) == 3);
    OK(MPI_Sendrecv(INTS(1, 2, 3), 3, MPI_INT, right, 7, got, 3, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status));
    CHECK(status.MPI_SOURCE == left && status.MPI_TAG == 7 && status._ucount == sizeof got && !status._cancelled);
    OK(MPI_Irecv(got, 1, MPI_INT, rank, 0, WORLD, &request) || MPI_Cancel(&request) || MPI_Wait(&request, &status));
    CHECK(status._cancelled && request == MPI_REQUEST_NULL);
    OK(MPI_Get_version(&major, &minor));
    CHECK(major == MPI_VERSION && minor == MPI_SUBVERSION);
}

static void splits(void) {
    MPI_Comm comm;
    int ranks, on_node;
    OK(MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm) || MPI_Comm_size(comm, &on_node));
    for (int type = OMPI_COMM_TYPE_HWTHREAD; type <= OMPI_COMM_TYPE_CLUSTER; type++) {
        OK(MPI_Comm_split_type(WORLD, type, 0, MPI_INFO_NULL, &comm));
        OK(MPI_Comm_size(comm, &ranks) || MPI_Comm_free(&comm));
        CHECK(type >= OMPI_COMM_TYPE_CU ? ranks == size : type >= OMPI_COMM_TYPE_BOARD ? ranks == on_node : ranks <= on_node);
    }
}

static void extensions(void) {
    char bound[OMPI_AFFINITY_STRING_MAX], current[OMPI_AFFINITY_STRING_MAX], exists[OMPI_AFFINITY_STRING_MAX];
    MPI_Request request;
    CHECK(!MPIX_Query_cuda_support());
    OK(OMPI_Affinity_str(OMPI_AFFINITY_RSRC_STRING_FMT, bound, current, exists));
    CHECK(!strncmp(exists, "CPUs 0", 6) && !strcmp(bound, current));
#if OMPI_MAJOR_VERSION < 5
    int most;
    OK(MPIX_Allreduce_init(&rank, &most, 1, MPI_INT, MPI_MAX, WORLD, MPI_INFO_NULL, &request));
    OK(MPI_Start(&request) || MPI_Wait(&request, MPI_STATUS_IGNORE) || MPI_Request_free(&request));
    CHECK(most == size - 1);
#else
    int flag = ~(1 << rank), *survives;
    MPI_Comm comm;
    MPI_Group failed;
    OK(MPIX_Comm_iagree(WORLD, &flag, &request) || MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(flag == -(1 << size));
    OK(MPI_Comm_get_attr(WORLD, MPIX_FT, &survives, &flag) || MPIX_Comm_get_failed(WORLD, &failed));
    CHECK(flag && !*survives && failed == MPI_GROUP_EMPTY);
    OK(MPIX_Comm_shrink(WORLD, &comm) || MPI_Comm_compare(WORLD, comm, &flag));
    CHECK(flag == MPI_CONGRUENT);
    OK(MPI_Comm_split(WORLD, rank > 0, 0, &comm) || MPI_Intercomm_create(comm, 0, WORLD, !rank, 0, &comm));
    flag = rank ? 6 : 3;
    OK(MPIX_Comm_iagree(comm, &flag, &request) || MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(flag == (rank ? 3 : 6));
#endif
}

int main(void) {
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    begin(MPI_THREAD_SINGLE);
    OK(MPI_Get_library_version(version, &(int){0}));
    CHECK(!strncmp(version, "Mortise", 7));
    own_datatypes();
    every_extent_is_padded();
    an_empty_member_takes_up_its_place();
    one_buffer_on_both_sides(1);
    one_buffer_on_both_sides(50000);
    tolerated_arguments();
    errors();
    handles_and_statuses();
    splits();
    extensions();
    return end();
}
