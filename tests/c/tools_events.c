/* MPI_T events, on two ranks. */
#include <unistd.h>

#include "api.h"

typedef struct {
    MPI_Count last[3], time, dropped;
    int calls, freed;
} Seen;

static void on_event(MPI_T_event_instance event, MPI_T_event_registration own, MPI_T_cb_safety safety, void *state) {
    Seen *seen = state;
    MPI_Count first, time;
    OK(MPI_T_event_copy(event, seen->last) || MPI_T_event_read(event, 0, &first));
    OK(MPI_T_event_get_timestamp(event, &time));
    CHECK(own && safety == MPI_T_CB_REQUIRE_NONE && first == seen->last[0] && time >= seen->time);
    CHECK(MPI_T_event_read(event, 3, &first) == MPI_T_ERR_INVALID_INDEX);
    seen->time = time, seen->calls++;
}

static void on_dropped(MPI_Count count, MPI_T_event_registration own, int source, MPI_T_cb_safety safety, void *state) {
    CHECK(own && source == 0 && safety == MPI_T_CB_REQUIRE_NONE);
    ((Seen *)state)->dropped += count;
}

static void on_free(MPI_T_event_registration own, MPI_T_cb_safety safety, void *state) {
    ((Seen *)state)->freed = own && safety == MPI_T_CB_REQUIRE_NONE;
}

static MPI_T_event_registration listen(const char *name, MPI_Comm *comm, Seen *seen) {
    MPI_T_event_registration registration;
    int index;
    OK(MPI_T_event_get_index(name, &index) || MPI_T_event_handle_alloc(index, comm, MPI_INFO_NULL, &registration));
    OK(MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_NULL, seen, on_event));
    OK(MPI_T_event_set_dropped_handler(registration, on_dropped));
    return registration;
}

static void descriptions(void) {
    int index, elements = 2, bind, category, events, length = 16;
    MPI_Datatype types[3] = {0};
    MPI_Aint places[3];
    MPI_T_enum names;
    char name[16];
    OK(MPI_T_event_get_index("pml_message_received", &index));
    OK(MPI_T_event_get_info(index, NULL, NULL, NULL, types, places, &elements, &names, NULL, NULL, NULL, &bind));
    CHECK(elements == 3 && types[1] == MPI_COUNT && !types[2] && places[1] == 8 && bind == MPI_T_BIND_MPI_COMM);
    OK(MPI_T_enum_get_item(names, 2, NULL, name, &length));
    CHECK(strcmp(name, "bytes") == 0);
    OK(MPI_T_category_get_index("pml", &category) || MPI_T_category_get_num_events(category, &events));
    CHECK(events == 2);
}

int main(void) {
    enum { FLOOD = 5000 };
    static MPI_Request requests[FLOOD];
    Seen contacts = {0}, received = {0}, drained = {0}, sleeps = {0};
    int provided, data[3] = {0};
    MPI_Count now;
    MPI_Comm comm;
    CHECK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided) == MPI_SUCCESS);
    listen("btl_peer_contacted", NULL, &contacts);
    begin(MPI_THREAD_SINGLE);
    descriptions();
    OK(MPI_Comm_dup(WORLD, &comm));
    MPI_T_event_registration receiving = listen("pml_message_received", &comm, &received);
    listen("pml_send_drained", &comm, &drained);
    listen("mpi_sleep_ended", NULL, &sleeps);

    OK(MPI_Sendrecv_replace(data, 1, MPI_INT, right, 1, left, 1, WORLD, MPI_STATUS_IGNORE) || MPI_Barrier(comm));
    CHECK(received.calls == 0 && contacts.calls == 1 && contacts.last[0] == right && contacts.last[1] == 1);
    if (rank == 0) {
        OK(MPI_Ssend(data, 2, MPI_INT, 1, 9, comm));
        CHECK(drained.calls == 1 && drained.last[0] == 1 && drained.last[1] == 9 && drained.last[2] == 8);
        /* Rank 1 says when it has slept. */
        for (int slept = 0; !slept;) {
            usleep(50000);
            OK(MPI_Sendrecv_replace(&slept, 1, MPI_INT, 1, 2, 1, 2, WORLD, MPI_STATUS_IGNORE));
        }
    } else {
        OK(MPI_Recv(data, 3, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE));
        CHECK(received.calls == 1 && received.last[0] == 0 && received.last[1] == 9 && received.last[2] == 8);
        OK(MPI_T_source_get_timestamp(0, &now));
        CHECK(received.time > 0 && received.time <= now);
        for (int slept = 0; !slept;) {
            OK(MPI_Recv(&slept, 1, MPI_INT, 0, 2, WORLD, MPI_STATUS_IGNORE));
            slept = sleeps.calls > 0 && sleeps.last[0] > 0;
            OK(MPI_Send(&slept, 1, MPI_INT, 0, 2, WORLD));
        }
    }

    /* So many end within one call that some are only counted. */
    received.calls = 0;
    if (rank == 1)
        for (int i = 0; i < FLOOD; i++) OK(MPI_Irecv(NULL, 0, MPI_INT, 0, 3, comm, &requests[i]));
    OK(rank == 1 ? MPI_Send(NULL, 0, MPI_INT, 0, 4, WORLD) : MPI_Recv(NULL, 0, MPI_INT, 1, 4, WORLD, MPI_STATUS_IGNORE));
    if (rank == 0)
        for (int i = 0; i < FLOOD; i++) OK(MPI_Send(NULL, 0, MPI_INT, 1, 3, comm));
    if (rank == 1) {
        OK(MPI_Waitall(FLOOD, requests, MPI_STATUSES_IGNORE));
        CHECK(received.dropped > 0 && received.calls + received.dropped == FLOOD);
    }

    received.calls = 0;
    OK(MPI_T_event_handle_free(receiving, &received, on_free));
    OK(MPI_Sendrecv_replace(data, 1, MPI_INT, right, 1, left, 1, comm, MPI_STATUS_IGNORE));
    CHECK(received.freed && received.calls == 0);
    CHECK(MPI_T_event_handle_free(receiving, NULL, NULL) == MPI_T_ERR_INVALID_HANDLE);
    OK(MPI_T_finalize());
    return end();
}
