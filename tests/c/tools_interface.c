/* Lists, reads and writes parameters through MPI_T, and watches a counter of coll/token. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) \
    if (!(condition)) fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)
#define OK(call) CHECK((call) == MPI_SUCCESS)

static MPI_T_cvar_handle cvar(const char *name) {
    MPI_T_cvar_handle handle;
    int index, count;
    OK(MPI_T_cvar_get_index(name, &index));
    OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    return handle;
}

/* Every variable can be found by its name, read, and reached through one category. */
static void list_everything(void) {
    int cvars, categories, listed = 0;
    OK(MPI_T_cvar_get_num(&cvars));
    for (int index = 0; index < cvars; index++) {
        char name[128];
        int name_len = sizeof name, help_len = 0, level, bind, scope, found, count;
        MPI_Datatype type;
        MPI_T_enum choices;
        MPI_T_cvar_handle handle;
        OK(MPI_T_cvar_get_info(index, name, &name_len, &level, &type, &choices, NULL, &help_len,
                               &bind, &scope));
        CHECK(name_len == (int)strlen(name) + 1 && help_len > 1 && bind == MPI_T_BIND_NO_OBJECT);
        OK(MPI_T_cvar_get_index(name, &found));
        CHECK(found == index);
        OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
        void *value = calloc(count, 8);
        OK(MPI_T_cvar_read(handle, value));
        free(value);
        OK(MPI_T_cvar_handle_free(&handle));
        CHECK(handle == MPI_T_CVAR_HANDLE_NULL);
    }
    OK(MPI_T_category_get_num(&categories));
    for (int index = 0; index < categories; index++) {
        int own;
        OK(MPI_T_category_get_info(index, NULL, NULL, NULL, NULL, &own, NULL, NULL));
        listed += own;
    }
    CHECK(cvars > 50 && listed == cvars);
    CHECK(MPI_T_cvar_get_index("no_such", &cvars) == MPI_T_ERR_INVALID_NAME);
    CHECK(MPI_T_category_get_num_events(categories, &cvars) == MPI_T_ERR_INVALID_INDEX);
}

static void read_an_enum(void) {
    char name[32];
    int index, items, value, name_len = sizeof name;
    MPI_T_enum choices;
    OK(MPI_T_cvar_get_index("coll_token_barrier_algorithm", &index));
    OK(MPI_T_cvar_get_info(index, NULL, NULL, NULL, NULL, &choices, NULL, NULL, NULL, NULL));
    OK(MPI_T_enum_get_info(choices, &items, NULL, NULL));
    OK(MPI_T_enum_get_item(choices, 1, &value, name, &name_len));
    CHECK(items == 2 && value == 1 && !strcmp(name, "ring"));
    CHECK(MPI_T_enum_get_item(choices, 2, &value, NULL, NULL) == MPI_T_ERR_INVALID_INDEX);
}

static unsigned long long passes(MPI_T_pvar_session session, MPI_T_pvar_handle handle) {
    unsigned long long value;
    OK(MPI_T_pvar_read(session, handle, &value));
    return value;
}

int main(int argc, char **argv) {
    int provided, index, count, laps, before, after;
    char text[4096];
    CHECK(MPI_T_cvar_get_num(&count) == MPI_T_ERR_NOT_INITIALIZED);
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    list_everything();
    read_an_enum();

    MPI_T_cvar_handle lap_count = cvar("coll_token_laps"), list = cvar("coll");
    OK(MPI_T_cvar_read(lap_count, &laps));
    CHECK(laps == 3);
    OK(MPI_T_cvar_write(list, "basic,token"));
    OK(MPI_T_cvar_read(list, text));
    CHECK(!strcmp(text, "basic,token"));
    OK(MPI_T_cvar_write(lap_count, &(int){4}));
    CHECK(MPI_T_cvar_write(lap_count, &(int){99}) == MPI_T_ERR_INVALID);
    CHECK(MPI_T_cvar_write(cvar("mca_base_strict"), &(int){1}) == MPI_T_ERR_CVAR_SET_NEVER);

    OK(MPI_T_category_changed(&before));
    MPI_Init(&argc, &argv);
    OK(MPI_T_category_changed(&after));
    CHECK(after > before);
    CHECK(MPI_T_cvar_write(cvar("btl"), "sm") == MPI_T_ERR_CVAR_SET_NOT_NOW);

    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    unsigned long long total;
    OK(MPI_T_pvar_get_index("coll_token_passes", MPI_T_PVAR_CLASS_COUNTER, &index));
    OK(MPI_T_pvar_session_create(&session));
    OK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(passes(session, handle) == 0);
    OK(MPI_T_pvar_start(session, handle));
    MPI_Barrier(MPI_COMM_WORLD);
    OK(MPI_T_pvar_readreset(session, handle, &total));
    CHECK(total == 4 && passes(session, handle) == 0);

    /* A value written now serves the communicators that are made from now on. */
    MPI_Comm later;
    OK(MPI_T_cvar_write(lap_count, &(int){7}));
    MPI_Comm_dup(MPI_COMM_WORLD, &later);
    MPI_Barrier(later);
    MPI_Barrier(MPI_COMM_WORLD);
    OK(MPI_T_pvar_stop(session, MPI_T_PVAR_ALL_HANDLES));
    MPI_Barrier(later);
    CHECK(passes(session, handle) == 4 + 7 + 4); /* The first is the barrier inside MPI_Comm_dup. */
    MPI_Comm_free(&later);

    /* A duplicate that selects anew still has its parent's topology. */
    MPI_Comm line;
    int size, topology;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &(int){0}, 0, &line);
    OK(MPI_T_cvar_write(lap_count, &(int){5}));
    MPI_Comm_dup(line, &later);
    MPI_Topo_test(later, &topology);
    CHECK(topology == MPI_CART);
    MPI_Comm_free(&later);
    MPI_Comm_free(&line);

    MPI_Finalize();
    CHECK(passes(session, handle) == 4 + 7 + 4); /* The first is the barrier inside MPI_Comm_dup. */
    OK(MPI_T_pvar_handle_free(session, &handle));
    CHECK(MPI_T_pvar_read(session, handle, &total) == MPI_T_ERR_INVALID_HANDLE);
    OK(MPI_T_pvar_session_free(&session));
    CHECK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES) == MPI_T_ERR_INVALID_SESSION);
    OK(MPI_T_finalize());
    CHECK(MPI_T_finalize() == MPI_T_ERR_NOT_INITIALIZED);
    puts("ok");
    return 0;
}
