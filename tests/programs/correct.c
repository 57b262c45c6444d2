/* Correct programs that look stuck or careless, on an even number of ranks: correct calls|patience. */
#include <assert.h>
#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
static int rank, size, left, right;

static void messages(void) {
  int out = rank, in, flag;
  MPI_Request requests[2];
  MPI_Message message;
  MPI_Status status;

  MPI_Recv_init(&in, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &requests[0]);
  MPI_Send_init(&out, 1, MPI_INT, right, 1, WORLD, &requests[1]);
  for (int turn = 0; turn < 600; turn++, out++) {
    MPI_Startall(2, requests);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    assert(in == left + turn);
  }
  MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);

  MPI_Irecv(&in, 1, MPI_INT, left, 2, WORLD, &requests[0]);
  MPI_Cancel(&requests[0]);
  MPI_Wait(&requests[0], MPI_STATUS_IGNORE);

  MPI_Isend(&out, 1, MPI_INT, right, 3, WORLD, &requests[1]);
  MPI_Mprobe(left, MPI_ANY_TAG, WORLD, &message, &status);
  MPI_Imrecv(&in, 1, MPI_INT, &message, &requests[0]);
  do MPI_Testall(2, requests, &flag, MPI_STATUSES_IGNORE);
  while (!flag);
  MPI_Sendrecv_replace(&out, 1, MPI_INT, right, 4, left, 4, WORLD, MPI_STATUS_IGNORE);
  MPI_Send(&out, 1, MPI_INT, MPI_PROC_NULL, 5, WORLD);
}

/* A column arrives as a row, and its type is freed while the send is under way. */
static void datatypes(void) {
  double matrix[4][4], row[6];
  MPI_Datatype column;
  MPI_Request request;
  for (int i = 0; i < 16; i++) matrix[i / 4][i % 4] = i + rank;
  MPI_Type_vector(4, 1, 4, MPI_DOUBLE, &column);
  MPI_Type_commit(&column);
  MPI_Isend(&matrix[0][3], 1, column, right, 6, WORLD, &request);
  MPI_Type_free(&column);
  MPI_Recv(row, 6, MPI_DOUBLE, left, 6, WORLD, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  assert(row[3] == 15 + left);
}

static void collectives(void) {
  int *all = calloc(size * size, sizeof *all), counts[size], offsets[size], sum;
  MPI_Comm half, both;
  for (int i = 0; i < size; i++) counts[i] = i, offsets[i] = i * size, all[rank * size + i] = rank;
  MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all, counts, offsets, MPI_INT, WORLD);
  MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all, size, MPI_INT, WORLD);
  /* Arguments that count only at the root may be anything elsewhere. */
  MPI_Gather(&rank, 1, MPI_INT, rank ? NULL : all, rank ? -1 : 1, rank ? MPI_DATATYPE_NULL : MPI_INT, 0, WORLD);
  MPI_Comm_split(WORLD, rank % 2, -rank, &half);
  if (rank % 2) MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, half);
  MPI_Intercomm_create(half, 0, WORLD, size - 1 - rank % 2, 7, &both);
  MPI_Sendrecv(&rank, 1, MPI_INT, MPI_PROC_NULL, 8, &sum, 1, MPI_INT, MPI_PROC_NULL, 8, both, MPI_STATUS_IGNORE);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, both);
  MPI_Comm_free(&both), MPI_Comm_free(&half), free(all);
}

static void errors(void) {
  MPI_Errhandler handler;
  MPI_Comm_get_errhandler(WORLD, &handler);
  assert(handler == MPI_ERRORS_ARE_FATAL);
  MPI_Errhandler_free(&handler);
}

static void *send_later(void *unused) {
  sleep(4);
  MPI_Send(&rank, 1, MPI_INT, rank + 1, 0, WORLD);
  return unused;
}

/* In each pair both ranks wait for the other, until the even one ends that in its own way. */
static void patience(void) {
  int in, done = 0;
  volatile double sum = 0;
  time_t end = time(NULL) + 5;
  MPI_Request request;
  pthread_t thread;
  if (rank % 2) {
    MPI_Recv(&in, 1, MPI_INT, rank - 1, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Send(&rank, 1, MPI_INT, rank - 1, 0, WORLD);
    return;
  }
  MPI_Irecv(&in, 1, MPI_INT, rank + 1, 0, WORLD, &request);
  switch (rank / 2) {
  case 0:
    while (time(NULL) < end) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    break;
  case 1:
    for (; time(NULL) < end; MPI_Test(&request, &done, MPI_STATUS_IGNORE))
      for (int i = 0; i < 1000; i++) sum += i;
    break;
  default:
    pthread_create(&thread, NULL, send_later, NULL);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    pthread_join(thread, NULL);
    return;
  }
  MPI_Send(&rank, 1, MPI_INT, rank + 1, 0, WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
  int level;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  left = (rank + size - 1) % size, right = (rank + 1) % size;
  if (!strcmp(argv[1], "calls")) messages(), datatypes(), collectives(), errors();
  if (!strcmp(argv[1], "patience")) patience();
  MPI_Finalize();
}
