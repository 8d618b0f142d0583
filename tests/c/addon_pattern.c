/* A known pattern of traffic. Rank r sends 1000(r+1) bytes to its right in three messages, puts 64
 * bytes there, gets 16 from its left, and writes 128 to a file. */
#include "api.h"

static char out[1 << 16], in[1 << 16];

static unsigned long long total(const char *name, MPI_T_pvar_session session, MPI_T_pvar_handle *handle) {
    int index, count;
    unsigned long long value;
    if (*handle == MPI_T_PVAR_HANDLE_NULL) {
        OK(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index));
        OK(MPI_T_pvar_handle_alloc(session, index, NULL, handle, &count));
        OK(MPI_T_pvar_start(session, *handle));
    }
    OK(MPI_T_pvar_read(session, *handle, &value));
    return value;
}

static void messages(void) {
    /* Ranks differ in this communicator, and the monitor must name those of the world. */
    MPI_Comm reversed;
    OK(MPI_Comm_split(WORLD, 0, -rank, &reversed));
    MPI_Request requests[3];
    OK(MPI_Isend(out, 100 * (rank + 1), MPI_BYTE, right, 0, WORLD, &requests[0]));
    OK(MPI_Issend(out, 100 * (rank + 1), MPI_INT, right, 0, WORLD, &requests[1]));
    OK(MPI_Isend(out, 500 * (rank + 1), MPI_BYTE, size - 1 - right, 0, reversed, &requests[2]));
    OK(MPI_Recv(in, sizeof in, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Recv(in, sizeof in / 4, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE));
    MPI_Message message;
    OK(MPI_Mprobe(MPI_ANY_SOURCE, 0, reversed, &message, MPI_STATUS_IGNORE));
    OK(MPI_Mrecv(in, sizeof in, MPI_BYTE, &message, MPI_STATUS_IGNORE));
    OK(MPI_Waitall(3, requests, MPI_STATUSES_IGNORE));
    /* Neither of these moves anything. */
    OK(MPI_Send(out, 7, MPI_BYTE, MPI_PROC_NULL, 0, WORLD));
    OK(MPI_Irecv(in, 7, MPI_BYTE, left, 1, WORLD, &requests[0]));
    OK(MPI_Cancel(&requests[0]));
    OK(MPI_Wait(&requests[0], MPI_STATUS_IGNORE));
}

static void window(void) {
    MPI_Win win;
    char *memory;
    OK(MPI_Win_allocate(256, 1, MPI_INFO_NULL, WORLD, &memory, &win));
    OK(MPI_Win_fence(0, win));
    OK(MPI_Put(out, 64, MPI_BYTE, right, 0, 64, MPI_BYTE, win));
    OK(MPI_Get(in, 16, MPI_BYTE, left, 128, 16, MPI_BYTE, win));
    OK(MPI_Win_fence(0, win));
    OK(MPI_Win_free(&win));
}

static void file(void) {
    MPI_File file;
    OK(MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
    OK(MPI_File_write_at_all(file, 128 * rank, out, 128, MPI_BYTE, MPI_STATUS_IGNORE));
    OK(MPI_File_close(&file));
}

int main(void) {
    int provided;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle sent = MPI_T_PVAR_HANDLE_NULL, received = sent, reduced = sent;
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    begin(MPI_THREAD_SINGLE);
    OK(MPI_T_pvar_session_create(&session));
    for (unsigned done = 0; done < 2; done++) {
        CHECK(total("addon_monitor_send_bytes", session, &sent) == done * 1000 * (rank + 1));
        CHECK(total("addon_monitor_receive_bytes", session, &received) == done * 1000 * (left + 1));
        CHECK(total("addon_monitor_allreduce_bytes", session, &reduced) == done * 2 * 40);
        if (done) break;
        messages();
        for (int call = 0; call < 2; call++) OK(MPI_Allreduce(out, in, 10, MPI_INT, MPI_SUM, WORLD));
        window();
        file();
    }
    return end();
}
