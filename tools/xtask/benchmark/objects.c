/* Making, asking and freeing communicators and the smaller objects. */
#include "harness.h"

/* Some libraries put off a communicator's set-up until its first use. */
static void use_and_free(MPI_Comm comm) {
    int one = 1, sum;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm);
    MPI_Comm_free(&comm);
    expect(sum, ranks);
}

static void duplicate(void) {
    MPI_Comm made;
    MPI_Comm_dup(WORLD, &made);
    use_and_free(made);
}

static void split(void) {
    MPI_Comm made;
    MPI_Comm_split(WORLD, 3, ranks - rank, &made);
    use_and_free(made);
}

static void split_by_node(void) {
    MPI_Comm made;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made);
    use_and_free(made);
}

static void from_group(void) {
    MPI_Comm made;
    MPI_Group group;
    MPI_Comm_group(WORLD, &group);
    MPI_Comm_create_group(WORLD, group, 0, &made);
    MPI_Group_free(&group);
    use_and_free(made);
}

static void grid(void) {
    MPI_Comm made;
    MPI_Cart_create(WORLD, 2, (int[]){ranks, 1}, (int[]){1, 0}, 0, &made);
    use_and_free(made);
}

static void make_ring(void) { MPI_Cart_create(WORLD, 2, (int[]){ranks, 1}, (int[]){1, 0}, 0, &at.comm); }

static void ask_grid(void) {
    int place[2], found, before, after;
    MPI_Cart_coords(at.comm, peer, 2, place);
    MPI_Cart_rank(at.comm, place, &found);
    MPI_Cart_shift(at.comm, 0, 1, &before, &after);
    expect(found + after, 2 * peer);
}

static void allocate(void) {
    double *memory;
    MPI_Alloc_mem(8L * at.count, MPI_INFO_NULL, &memory);
    memory[at.count - 1] = 1;
    MPI_Free_mem(memory);
}

static void groups(void) {
    MPI_Group all, one;
    int first = 0, translated;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 1, &peer, &one);
    MPI_Group_translate_ranks(one, 1, &first, all, &translated);
    MPI_Group_free(&one);
    MPI_Group_free(&all);
    expect(translated, peer);
}

static int key;

static void make_key(void) {
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_dup(WORLD, &at.comm);
    MPI_Comm_set_attr(at.comm, key, &key);
}

static void get_attribute(void) {
    int *value, found;
    MPI_Comm_get_attr(at.comm, key, &value, &found);
    expect(found && value == &key, 1);
}

static void free_key(void) { MPI_Comm_free_keyval(&key); }

static void info(void) {
    MPI_Info made;
    char value[8];
    int length = sizeof value, found;
    MPI_Info_create(&made);
    MPI_Info_set(made, "colour", "green");
    MPI_Info_get_string(made, "colour", &length, value, &found);
    MPI_Info_free(&made);
    expect(found && !strcmp(value, "green"), 1);
}

static void queries(void) {
    int me, all, bytes;
    MPI_Comm_rank(WORLD, &me);
    MPI_Comm_size(WORLD, &all);
    MPI_Type_size(MPI_DOUBLE, &bytes);
    expect(me + all + bytes, rank + ranks + 8);
}

static void clock_time(void) { expect(MPI_Wtime() >= 0, 1); }

const struct kind objects[] = {
    {"comm_dup", NULL, duplicate, NULL, NO_SIZE},
    {"comm_split", NULL, split, NULL, NO_SIZE},
    {"comm_split_type", NULL, split_by_node, NULL, NO_SIZE},
    {"comm_create_group", NULL, from_group, NULL, NO_SIZE},
    {"cart_create", NULL, grid, NULL, NO_SIZE},
    {"cart_queries", make_ring, ask_grid, NULL, NO_SIZE},
    {"alloc_mem", NULL, allocate, NULL, SIZES(3000, 900000)},
    {"group", NULL, groups, NULL, NO_SIZE},
    {"get_attr", make_key, get_attribute, free_key, NO_SIZE},
    {"info", NULL, info, NULL, NO_SIZE},
    {"queries", NULL, queries, NULL, NO_SIZE},
    {"wtime", NULL, clock_time, NULL, NO_SIZE},
    {0},
};
