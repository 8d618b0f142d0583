/* Groups, the constructors of communicators, and attributes. */
#include "api.h"

static int compare(MPI_Comm first, MPI_Comm second) {
    int result;
    OK(MPI_Comm_compare(first, second, &result));
    return result;
}

static void groups(void) {
    int range[1][3] = {{0, size - 1, 2}}, twice[2] = {0, 0}, ranks[2] = {rank, MPI_PROC_NULL}, found[2], result;
    MPI_Group world, even, odd, both, none;
    MPI_Comm made[2];
    OK(MPI_Comm_group(WORLD, &world));
    OK(MPI_Group_range_incl(world, 1, range, &even));
    OK(MPI_Group_range_excl(world, 1, range, &odd));
    OK(MPI_Group_translate_ranks(world, 2, ranks, even, found));
    CHECK(found[0] == (rank % 2 ? MPI_UNDEFINED : rank / 2) && found[1] == MPI_PROC_NULL);
    OK(MPI_Group_union(even, odd, &both));
    OK(MPI_Group_compare(world, both, &result));
    CHECK(result == (size > 2 ? MPI_SIMILAR : MPI_IDENT));
    OK(MPI_Group_intersection(even, odd, &none));
    CHECK(none == MPI_GROUP_EMPTY);
    FAILS(MPI_Group_incl(world, 1, &size, &none), MPI_ERR_RANK, "ranks[0]");
    FAILS(MPI_Group_incl(world, 2, twice, &none), MPI_ERR_RANK, "ranks[1]");

    OK(MPI_Comm_create(WORLD, even, &made[0]));
    CHECK((made[0] == MPI_COMM_NULL) == rank % 2);
    if (rank % 2 == 0) {
        OK(MPI_Comm_create_group(WORLD, even, 3, &made[1]));
        CHECK(compare(made[0], made[1]) == MPI_CONGRUENT);
        for (int i = 0; i < 2; i++) OK(MPI_Barrier(made[i]) || MPI_Comm_free(&made[i]));
    }
    OK(MPI_Group_free(&world) || MPI_Group_free(&even) || MPI_Group_free(&odd) || MPI_Group_free(&both));
}

static void constructors(void) {
    char text[MPI_MAX_OBJECT_NAME];
    int number, flag;
    MPI_Comm comm;
    OK(MPI_Comm_get_parent(&comm));
    CHECK(comm == MPI_COMM_NULL);
    MPI_Info info;
    MPI_Request request;
    OK(MPI_Comm_split(WORLD, 0, -rank, &comm));
    OK(MPI_Comm_rank(comm, &number));
    CHECK(number == size - 1 - rank && compare(WORLD, comm) == (size > 1 ? MPI_SIMILAR : MPI_CONGRUENT));
    OK(MPI_Comm_free(&comm));
    OK(MPI_Comm_split(WORLD, MPI_UNDEFINED, 0, &comm));
    CHECK(comm == MPI_COMM_NULL);
    OK(MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm));
    CHECK(compare(WORLD, comm) == MPI_CONGRUENT);
    OK(MPI_Comm_free(&comm));

    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, "mpi_assert_no_any_tag", "true"));
    OK(MPI_Comm_idup_with_info(WORLD, info, &comm, &request));
    OK(MPI_Info_free(&info));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_Comm_get_info(comm, &info));
    OK(MPI_Info_get(info, "mpi_assert_no_any_tag", 10, text, &flag));
    CHECK(flag && !strcmp(text, "true"));
    OK(MPI_Comm_get_name(comm, text, &number));
    CHECK(number == 0);
    OK(MPI_Comm_get_name(MPI_COMM_NULL, text, &number));
    CHECK(strcmp(text, "MPI_COMM_NULL") == 0);
    OK(MPI_Comm_get_name(WORLD, text, &number));
    CHECK(!strcmp(text, "MPI_COMM_WORLD"));
    OK(MPI_Info_free(&info) || MPI_Comm_free(&comm));
}

static void intercommunicators(void) {
    int odd = rank % 2, others, sum, flag, value = rank;
    MPI_Comm half, inter, merged;
    OK(MPI_Comm_split(WORLD, odd, 0, &half));
    OK(MPI_Intercomm_create(half, 0, rank < 2 ? WORLD : MPI_COMM_NULL, rank < 2 ? !odd : -77, 1, &inter));
    OK(MPI_Comm_test_inter(inter, &flag));
    OK(MPI_Comm_remote_size(inter, &others));
    OK(MPI_Allreduce(&flag, &sum, 1, MPI_INT, MPI_SUM, inter));
    CHECK(flag && others == (size + odd) / 2 && sum == others);
    OK(MPI_Bcast(&value, 1, MPI_INT, !odd ? 0 : rank == 1 ? MPI_ROOT : MPI_PROC_NULL, inter));
    CHECK(value == (odd ? rank : 1));
    FAILS(MPI_Scan(&flag, &sum, 1, MPI_INT, MPI_SUM, inter), MPI_ERR_COMM, "intercommunicator");
    FAILS(MPI_Comm_remote_size(half, &others), MPI_ERR_COMM, "intercommunicator");
    OK(MPI_Intercomm_merge(inter, !odd, &merged));
    OK(MPI_Comm_rank(merged, &value));
    CHECK(value == rank / 2 + (odd ? 0 : others));
    OK(MPI_Comm_free(&merged) || MPI_Comm_free(&inter) || MPI_Comm_free(&half));
}

static long deleted;

static int increment(MPI_Comm comm, int key, void *fail, void *value, void *copy, int *keep) {
    CHECK(comm == WORLD && key != MPI_KEYVAL_INVALID);
    *(char **)copy = (char *)value + 1;
    *keep = 1;
    return *(int *)fail;
}

static int record(MPI_Comm comm, int key, void *value, void *state) {
    (void)key, (void)state;
    deleted = 10 * deleted + (long)value;
    return MPI_Barrier(comm);
}

static void attributes(void) {
    int key, freed, fail = 0, flag, *bound;
    void *value;
    MPI_Comm copy;
    OK(MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &flag));
    CHECK(flag && *bound >= 32767);
    FAILS(MPI_Comm_set_attr(WORLD, MPI_TAG_UB, NULL), MPI_ERR_KEYVAL, "MPI_TAG_UB");
    OK(MPI_Comm_create_keyval(increment, record, &key, &fail));
    FAILS(MPI_Type_set_attr(MPI_INT, key, NULL), MPI_ERR_KEYVAL, "made for a communicator");
    OK(MPI_Comm_set_attr(WORLD, key, (void *)1));
    OK(MPI_Comm_set_attr(WORLD, key, (void *)2));
    OK(MPI_Comm_dup(WORLD, &copy));
    OK(MPI_Comm_get_attr(copy, key, &value, &flag));
    CHECK(flag && value == (void *)3);
    OK(MPI_Comm_free(&copy));
    fail = MPI_ERR_QUOTA;
    FAILS(MPI_Comm_dup(WORLD, &copy), MPI_ERR_QUOTA, "copy function");
    freed = key;
    OK(MPI_Comm_free_keyval(&key));
    OK(MPI_Comm_delete_attr(WORLD, freed));
    CHECK(deleted == 132 && key == MPI_KEYVAL_INVALID);
    FAILS(MPI_Comm_get_attr(WORLD, freed, &value, &flag), MPI_ERR_KEYVAL, "freed");

    deleted = 0;
    for (long i = 1; i <= 3; i++) {
        OK(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, record, &key, NULL));
        OK(MPI_Comm_set_attr(i == 3 ? WORLD : MPI_COMM_SELF, key, (void *)i));
    }
}

int main(void) {
    begin(MPI_THREAD_SINGLE);
    groups();
    constructors();
    if (size > 1) intercommunicators();
    attributes();
    end();
    CHECK(deleted == 213);
    return 0;
}
