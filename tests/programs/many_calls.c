/* A legal program that makes calls of most kinds, for tracing. Runs on 2 or more ranks. */
#include <mpi.h>
#include <stddef.h>
#include <stdlib.h>

#define WORLD MPI_COMM_WORLD
enum { ROOM = 1 << 14, MOST_RANKS = 16 };

static int rank, size, next, before;
static double out[ROOM], in[ROOM];

static void messages(void) {
  MPI_Request requests[4];
  MPI_Message message;
  int done = 0, which;
  MPI_Irecv(in, 100, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[0]);
  MPI_Send(out, 10 + rank, MPI_DOUBLE, next, 5 + rank, WORLD);
  while (!done) MPI_Test(&requests[0], &done, MPI_STATUS_IGNORE);
  MPI_Barrier(WORLD);
  MPI_Sendrecv(out, 3, MPI_INT, rank ? before : MPI_PROC_NULL, 1, in, 3, MPI_INT, next ? next : MPI_PROC_NULL, 1, WORLD, MPI_STATUS_IGNORE);
  MPI_Sendrecv_replace(in, 5000, MPI_CHAR, next, 2, before, 2, WORLD, MPI_STATUS_IGNORE);

  MPI_Issend(out, 7, MPI_FLOAT, next, 3, WORLD, &requests[0]);
  MPI_Isend(out, 7, MPI_FLOAT, next, 4, WORLD, &requests[1]);
  MPI_Probe(before, 3, WORLD, MPI_STATUS_IGNORE);
  MPI_Recv(in, 7, MPI_FLOAT, before, 3, WORLD, MPI_STATUS_IGNORE);
  MPI_Mprobe(MPI_ANY_SOURCE, 4, WORLD, &message, MPI_STATUS_IGNORE);
  MPI_Mrecv(in, 7, MPI_FLOAT, &message, MPI_STATUS_IGNORE);
  for (int i = 0; i < 2; i++) MPI_Waitany(2, requests, &which, MPI_STATUS_IGNORE);

  MPI_Recv_init(in, 9, MPI_LONG, before, 6, WORLD, &requests[0]);
  MPI_Send_init(out, 9, MPI_LONG, next, 6, WORLD, &requests[1]);
  for (int i = 0; i < 50; i++) {
    MPI_Startall(2, requests);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  }
  for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);

  MPI_Irecv(in, 1, MPI_INT, before, 99, WORLD, &requests[0]);
  MPI_Cancel(&requests[0]);
  MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
}

static void datatypes(void) {
  struct item { char mark; double value; };
  MPI_Datatype column, narrow, item, items;
  MPI_Type_vector(5, 1, size, MPI_DOUBLE, &column);
  MPI_Type_create_resized(column, 0, sizeof(double), &narrow);
  MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, offsetof(struct item, value)}, (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE}, &item);
  MPI_Type_indexed(2, (int[]){2, 1}, (int[]){3, 0}, item, &items);
  MPI_Type_commit(&narrow);
  MPI_Type_commit(&items);
  MPI_Alltoall(out, 1, narrow, in, 5, MPI_DOUBLE, WORLD);
  int ones[MOST_RANKS], fives[MOST_RANKS], columns[MOST_RANKS], rows[MOST_RANKS];
  MPI_Datatype sent[MOST_RANKS], received[MOST_RANKS];
  for (int i = 0; i < size; i++) ones[i] = 1, fives[i] = 5, columns[i] = 0, rows[i] = 48 * i, sent[i] = narrow, received[i] = MPI_DOUBLE;
  MPI_Alltoallw(out, ones, columns, sent, in, fives, rows, received, WORLD);
  MPI_Bcast(in, 3, items, 1, WORLD);
  MPI_Type_free(&items);
  MPI_Type_free(&narrow);
}

static void collectives(MPI_Comm comm) {
  int me, members, counts[MOST_RANKS], offsets[MOST_RANKS], mine[MOST_RANKS], zeros[MOST_RANKS] = {0};
  MPI_Request request;
  MPI_Comm_rank(comm, &me);
  MPI_Comm_size(comm, &members);
  for (int i = 0; i < members; i++) counts[i] = 2 * i + 1, offsets[i] = 40 * (members - i), mine[i] = 2 * me + 1;
  int root = members - 1;
  MPI_Gather(me == root ? MPI_IN_PLACE : out, 3, MPI_INT, in, 3, MPI_INT, root, comm);
  MPI_Gatherv(out, counts[me], MPI_INT, in, me ? NULL : counts, me ? NULL : offsets, MPI_INT, 0, comm);
  MPI_Scatter(out, 2, MPI_SHORT, me == root ? MPI_IN_PLACE : in, 2, MPI_SHORT, root, comm);
  MPI_Scatterv(out, counts, offsets, MPI_INT, in, counts[me], MPI_INT, 0, comm);
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 4, MPI_INT, comm);
  MPI_Iallgatherv(out, counts[me], MPI_INT, in, counts, offsets, MPI_INT, comm, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 6, MPI_FLOAT, comm);
  MPI_Alltoallv(out, counts, zeros, MPI_INT, in, mine, offsets, MPI_INT, comm);
  MPI_Reduce(me ? out : MPI_IN_PLACE, in, 20, MPI_DOUBLE, MPI_SUM, 0, comm);
  MPI_Reduce_scatter(out, in, counts, MPI_FLOAT, MPI_MAX, comm);
  MPI_Reduce_scatter_block(MPI_IN_PLACE, in, 3, MPI_INT, MPI_PROD, comm);
  MPI_Scan(out, in, 9, MPI_LONG, MPI_MIN, comm);
  MPI_Exscan(out, in, 9, MPI_INT, MPI_BXOR, comm);
  MPI_Allreduce(out, in, 9, MPI_INT, MPI_LAND, comm);
  MPI_Allreduce(out, in, 4, MPI_C_DOUBLE_COMPLEX, MPI_SUM, comm);
  MPI_Allreduce(out, in, 2, MPI_DOUBLE_INT, MPI_MAXLOC, comm);
  MPI_Reduce_scatter(out, in, counts, MPI_2INT, MPI_MINLOC, comm);
  MPI_Allreduce(out, in, 2, MPI_LONG_DOUBLE, MPI_SUM, comm);
}

static void windows(void) {
  double *memory;
  MPI_Win window;
  MPI_Win_allocate(800, sizeof(double), MPI_INFO_NULL, WORLD, &memory, &window);
  MPI_Win_fence(0, window);
  MPI_Put(out, 10, MPI_DOUBLE, next, 0, 10, MPI_DOUBLE, window);
  MPI_Accumulate(out, 10, MPI_DOUBLE, 0, 20, 10, MPI_DOUBLE, MPI_SUM, window);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
  MPI_Win_lock(MPI_LOCK_SHARED, before, 0, window);
  MPI_Get(in, 90, MPI_DOUBLE, before, 5, 90, MPI_DOUBLE, window);
  MPI_Win_unlock(before, window);
  MPI_Group all;
  MPI_Comm_group(WORLD, &all);
  MPI_Barrier(WORLD);
  MPI_Win_post(all, 0, window);
  MPI_Win_start(all, 0, window);
  MPI_Put(out, 10, MPI_DOUBLE, next, 0, 10, MPI_DOUBLE, window);
  MPI_Win_complete(window);
  MPI_Win_wait(window);
  MPI_Win_free(&window);
}

static void files(MPI_Comm comm) {
  MPI_File file;
  MPI_Info hints;
  MPI_Datatype block;
  MPI_Info_create(&hints);
  MPI_Info_set(hints, "cb_nodes", "1");
  MPI_Info_set(hints, "site_folder", "/a/private/path");
  MPI_File_open(comm, "many_calls.dat", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, hints, &file);
  MPI_Type_create_subarray(2, (int[]){3, 4 * size}, (int[]){3, 4}, (int[]){0, 4 * rank}, MPI_ORDER_C, MPI_INT, &block);
  MPI_Type_commit(&block);
  MPI_File_set_view(file, 0, MPI_INT, block, "native", MPI_INFO_NULL);
  for (int i = 0; i < 2; i++) MPI_File_write_all(file, out, 12, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_read_at(file, 2, in, 7, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
}

int main(int argc, char **argv) {
  MPI_Comm half, ring;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  next = (rank + 1) % size, before = (rank + size - 1) % size;
  MPI_Comm_split(WORLD, rank % 2, -rank, &half);
  MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &ring);
  messages();
  datatypes();
  collectives(WORLD);
  collectives(half);
  windows();
  files(ring);
  MPI_Neighbor_allgather(out, 1, MPI_INT, in, 1, MPI_INT, ring);
  MPI_Comm_free(&half);
  return MPI_Finalize();
}
