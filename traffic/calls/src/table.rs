//! The one table of MPI calls. To add a call, add a row.
//!
//! A row gives the name after `MPI_`, the arguments' roles in the order of the C binding, and what
//! the call does. `+ c` says that MPI 4 also has it with large counts, as `MPI_Name_c`.
//!
//! Left out are calls that neither involve another rank nor take a buffer or a layout: clocks,
//! conversions of handles, attributes, hints and error strings.

use crate::call::{Call, Kind, Pattern, Quorum, Role, SendMode};

/// Hands the rows to the macro `$consumer`.
#[macro_export]
macro_rules! with_calls {
    ($consumer:ident) => {
        $consumer! {
            // Start and end
            Init(Address Address) => Init;
            Init_thread(Address Address Int Out) => Init;
            Session_init(Info Handle Out) => SessionInit;
            Finalize() => Finalize;
            Abort(Comm Int) => Abort;

            // Point to point
            Send(SendBuffer SendCount SendType Dest SendTag Comm) + c => Send(Standard);
            Isend(SendBuffer SendCount SendType Dest SendTag Comm NewRequest) + c => Send(Standard);
            Send_init(SendBuffer SendCount SendType Dest SendTag Comm NewRequest) + c => PersistentSend(Standard);
            Ssend(SendBuffer SendCount SendType Dest SendTag Comm) + c => Send(Synchronous);
            Issend(SendBuffer SendCount SendType Dest SendTag Comm NewRequest) + c => Send(Synchronous);
            Ssend_init(SendBuffer SendCount SendType Dest SendTag Comm NewRequest) + c => PersistentSend(Synchronous);
            Bsend(SendBuffer SendCount SendType Dest SendTag Comm) + c => Send(Buffered);
            Ibsend(SendBuffer SendCount SendType Dest SendTag Comm NewRequest) + c => Send(Buffered);
            Bsend_init(SendBuffer SendCount SendType Dest SendTag Comm NewRequest) + c => PersistentSend(Buffered);
            Rsend(SendBuffer SendCount SendType Dest SendTag Comm) + c => Send(Ready);
            Irsend(SendBuffer SendCount SendType Dest SendTag Comm NewRequest) + c => Send(Ready);
            Rsend_init(SendBuffer SendCount SendType Dest SendTag Comm NewRequest) + c => PersistentSend(Ready);
            Recv(RecvBuffer RecvCount RecvType Source RecvTag Comm Statuses) + c => Receive;
            Irecv(RecvBuffer RecvCount RecvType Source RecvTag Comm NewRequest) + c => Receive;
            Recv_init(RecvBuffer RecvCount RecvType Source RecvTag Comm NewRequest) + c => PersistentReceive;
            Sendrecv(SendBuffer SendCount SendType Dest SendTag RecvBuffer RecvCount RecvType Source RecvTag Comm Statuses) + c => SendReceive;
            Isendrecv(SendBuffer SendCount SendType Dest SendTag RecvBuffer RecvCount RecvType Source RecvTag Comm NewRequest) + c => SendReceive;
            Sendrecv_replace(Buffer Count Type Dest SendTag Source RecvTag Comm Statuses) + c => SendReceive;
            Isendrecv_replace(Buffer Count Type Dest SendTag Source RecvTag Comm NewRequest) + c => SendReceive;
            Probe(Source RecvTag Comm Statuses) => Probe;
            Iprobe(Source RecvTag Comm Flag Statuses) => Probe;
            Mprobe(Source RecvTag Comm NewMessage Statuses) => Probe;
            Improbe(Source RecvTag Comm Flag NewMessage Statuses) => Probe;
            Mrecv(RecvBuffer RecvCount RecvType MessageRef Statuses) + c => MatchedReceive;
            Imrecv(RecvBuffer RecvCount RecvType MessageRef NewRequest) + c => MatchedReceive;
            Buffer_attach(Address Int) => Local;
            Buffer_detach(Out Out) => Untracked;

            // Requests
            Start(Requests) => Start;
            Startall(Length Requests) => Start;
            Wait(Requests Statuses) => Complete(All);
            Waitall(Length Requests Statuses) => Complete(All);
            Waitany(Length Requests Indices Statuses) => Complete(Any);
            Waitsome(Length Requests Completed Indices Statuses) => Complete(Some);
            Test(Requests Flag Statuses) => Complete(All);
            Testall(Length Requests Flag Statuses) => Complete(All);
            Testany(Length Requests Indices Flag Statuses) => Complete(Any);
            Testsome(Length Requests Completed Indices Statuses) => Complete(TestSome);
            Request_get_status(Handle Flag Statuses) => Complete(Peek);
            Cancel(Requests) => Cancel;
            Request_free(Requests) => FreeRequest;

            // Collectives
            Barrier(Comm) => Collective(Barrier);
            Ibarrier(Comm NewRequest) => Collective(Barrier);
            Bcast(Buffer Count Type Root Comm) + c => Collective(Broadcast);
            Ibcast(Buffer Count Type Root Comm NewRequest) + c => Collective(Broadcast);
            Gather(SendBuffer SendCount SendType RecvBuffer RecvCount RecvType Root Comm) + c => Collective(Gather);
            Igather(SendBuffer SendCount SendType RecvBuffer RecvCount RecvType Root Comm NewRequest) + c => Collective(Gather);
            Gatherv(SendBuffer SendCount SendType RecvBuffer RecvCounts RecvOffsets RecvType Root Comm) + c => Collective(Gather);
            Igatherv(SendBuffer SendCount SendType RecvBuffer RecvCounts RecvOffsets RecvType Root Comm NewRequest) + c => Collective(Gather);
            Scatter(SendBuffer SendCount SendType RecvBuffer RecvCount RecvType Root Comm) + c => Collective(Scatter);
            Iscatter(SendBuffer SendCount SendType RecvBuffer RecvCount RecvType Root Comm NewRequest) + c => Collective(Scatter);
            Scatterv(SendBuffer SendCounts SendOffsets SendType RecvBuffer RecvCount RecvType Root Comm) + c => Collective(Scatter);
            Iscatterv(SendBuffer SendCounts SendOffsets SendType RecvBuffer RecvCount RecvType Root Comm NewRequest) + c => Collective(Scatter);
            Allgather(SendBuffer SendCount SendType RecvBuffer RecvCount RecvType Comm) + c => Collective(Allgather);
            Iallgather(SendBuffer SendCount SendType RecvBuffer RecvCount RecvType Comm NewRequest) + c => Collective(Allgather);
            Allgatherv(SendBuffer SendCount SendType RecvBuffer RecvCounts RecvOffsets RecvType Comm) + c => Collective(Allgather);
            Iallgatherv(SendBuffer SendCount SendType RecvBuffer RecvCounts RecvOffsets RecvType Comm NewRequest) + c => Collective(Allgather);
            Alltoall(SendBuffer SendCount SendType RecvBuffer RecvCount RecvType Comm) + c => Collective(Alltoall);
            Ialltoall(SendBuffer SendCount SendType RecvBuffer RecvCount RecvType Comm NewRequest) + c => Collective(Alltoall);
            Alltoallv(SendBuffer SendCounts SendOffsets SendType RecvBuffer RecvCounts RecvOffsets RecvType Comm) + c => Collective(Alltoall);
            Ialltoallv(SendBuffer SendCounts SendOffsets SendType RecvBuffer RecvCounts RecvOffsets RecvType Comm NewRequest) + c => Collective(Alltoall);
            Alltoallw(SendBuffer SendCounts SendOffsets SendTypes RecvBuffer RecvCounts RecvOffsets RecvTypes Comm) + c => Collective(Alltoall);
            Ialltoallw(SendBuffer SendCounts SendOffsets SendTypes RecvBuffer RecvCounts RecvOffsets RecvTypes Comm NewRequest) + c => Collective(Alltoall);
            Neighbor_allgather(SendBuffer SendCount SendType RecvBuffer RecvCount RecvType Comm) + c => Collective(Neighbours);
            Ineighbor_allgather(SendBuffer SendCount SendType RecvBuffer RecvCount RecvType Comm NewRequest) + c => Collective(Neighbours);
            Neighbor_allgatherv(SendBuffer SendCount SendType RecvBuffer RecvCounts RecvOffsets RecvType Comm) + c => Collective(Neighbours);
            Ineighbor_allgatherv(SendBuffer SendCount SendType RecvBuffer RecvCounts RecvOffsets RecvType Comm NewRequest) + c => Collective(Neighbours);
            Neighbor_alltoall(SendBuffer SendCount SendType RecvBuffer RecvCount RecvType Comm) + c => Collective(Neighbours);
            Ineighbor_alltoall(SendBuffer SendCount SendType RecvBuffer RecvCount RecvType Comm NewRequest) + c => Collective(Neighbours);
            Neighbor_alltoallv(SendBuffer SendCounts SendOffsets SendType RecvBuffer RecvCounts RecvOffsets RecvType Comm) + c => Collective(Neighbours);
            Ineighbor_alltoallv(SendBuffer SendCounts SendOffsets SendType RecvBuffer RecvCounts RecvOffsets RecvType Comm NewRequest) + c => Collective(Neighbours);
            Neighbor_alltoallw(SendBuffer SendCounts SendOffsets SendTypes RecvBuffer RecvCounts RecvOffsets RecvTypes Comm) + c => Collective(Neighbours);
            Ineighbor_alltoallw(SendBuffer SendCounts SendOffsets SendTypes RecvBuffer RecvCounts RecvOffsets RecvTypes Comm NewRequest) + c => Collective(Neighbours);
            Reduce(SendBuffer RecvBuffer Count Type Op Root Comm) + c => Collective(Reduce);
            Ireduce(SendBuffer RecvBuffer Count Type Op Root Comm NewRequest) + c => Collective(Reduce);
            Allreduce(SendBuffer RecvBuffer Count Type Op Comm) + c => Collective(Allreduce);
            Iallreduce(SendBuffer RecvBuffer Count Type Op Comm NewRequest) + c => Collective(Allreduce);
            Scan(SendBuffer RecvBuffer Count Type Op Comm) + c => Collective(Scan);
            Iscan(SendBuffer RecvBuffer Count Type Op Comm NewRequest) + c => Collective(Scan);
            Exscan(SendBuffer RecvBuffer Count Type Op Comm) + c => Collective(ExclusiveScan);
            Iexscan(SendBuffer RecvBuffer Count Type Op Comm NewRequest) + c => Collective(ExclusiveScan);
            Reduce_scatter(SendBuffer RecvBuffer RecvCounts Type Op Comm) + c => Collective(ReduceScatter);
            Ireduce_scatter(SendBuffer RecvBuffer RecvCounts Type Op Comm NewRequest) + c => Collective(ReduceScatter);
            Reduce_scatter_block(SendBuffer RecvBuffer Count Type Op Comm) + c => Collective(ReduceScatter);
            Ireduce_scatter_block(SendBuffer RecvBuffer Count Type Op Comm NewRequest) + c => Collective(ReduceScatter);
            Reduce_local(SendBuffer RecvBuffer Count Type Op) => Local;
            Op_create(Function Int Out) => Local;
            Op_free(Out) => Local;

            // Communicators, groups and topologies
            Comm_dup(Comm NewComm) => Duplicate;
            Comm_dup_with_info(Comm Info NewComm) => Duplicate;
            Comm_idup(Comm NewComm NewRequest) => Duplicate;
            Comm_idup_with_info(Comm Info NewComm NewRequest) => Duplicate;
            Comm_create(Comm Group NewComm) => Split;
            Comm_split(Comm Int Int NewComm) => Split;
            Comm_split_type(Comm Int Int Info NewComm) => Split;
            Intercomm_merge(Comm Int NewComm) => Split;
            Cart_create(Comm Int Ints Ints Int NewComm) => Split;
            Cart_sub(Comm Ints NewComm) => Split;
            Graph_create(Comm Int Ints Ints Int NewComm) => Split;
            Dist_graph_create(Comm Int Ints Ints Ints Ints Info Int NewComm) => Split;
            Dist_graph_create_adjacent(Comm Int Ints Ints Int Ints Ints Info Int NewComm) => Split;
            Comm_create_group(Comm Group Tag NewComm) => Join;
            Intercomm_create(Comm Int Handle Int Int NewComm) => Join;
            Comm_free(CommRef) => FreeComm;
            Comm_disconnect(CommRef) => FreeComm;
            Comm_get_errhandler(Comm Out) => GetErrorHandler;
            Errhandler_get(Comm Out) => GetErrorHandler;
            Comm_rank(Comm Out) => Local;
            Comm_size(Comm Out) => Local;
            Comm_compare(Comm Handle Out) => Local;
            Comm_group(Comm Out) => Local;
            Group_incl(Group Int Ints Out) => Local;
            Group_excl(Group Int Ints Out) => Local;
            Group_size(Group Out) => Local;
            Group_translate_ranks(Group Int Ints Group Out) => Local;
            Group_free(Out) => Local;
            Dims_create(Int Int Out) => Local;
            Cart_coords(Comm Int Int Out) => Local;
            Cart_get(Comm Int Out Out Out) => Local;
            Cart_rank(Comm Ints Out) => Local;
            Cart_shift(Comm Int Int Out Out) => Local;

            // Datatypes
            Type_commit(TypeRef) => CommitType;
            Type_free(TypeRef) => FreeType;
            Type_contiguous(Int Type NewType) => Local;
            Type_vector(Int Int Int Type NewType) => Local;
            Type_create_hvector(Int Int Aint Type NewType) => Local;
            Type_indexed(Int Ints Ints Type NewType) => Local;
            Type_create_hindexed(Int Ints Aints Type NewType) => Local;
            Type_create_indexed_block(Int Int Ints Type NewType) => Local;
            Type_create_hindexed_block(Int Int Aints Type NewType) => Local;
            Type_create_struct(Int Ints Aints Types NewType) => Local;
            Type_create_subarray(Int Ints Ints Ints Int Type NewType) => Local;
            Type_create_darray(Int Int Int Ints Ints Ints Ints Int Type NewType) => Local;
            Type_create_resized(Type Aint Aint NewType) => Local;
            Type_dup(Type NewType) => Local;
            Type_size(Type Out) => Local;
            Type_get_extent(Type Out Out) => Local;
            Type_get_true_extent(Type Out Out) => Local;
            Get_count(Address Type Out) => Local;
            Pack(SendBuffer SendCount SendType Address Int Out Comm) => Local;
            Unpack(Address Int Out RecvBuffer RecvCount RecvType Comm) => Local;
            Pack_size(Count Type Comm Out) => Local;
            Alloc_mem(Aint Info Out) => Local;
            Free_mem(Address) => Local;

            // One-sided
            Win_create(Address Aint Int Info Comm NewWin) + c => Duplicate;
            Win_create_dynamic(Info Comm NewWin) => Duplicate;
            Win_allocate(Aint Int Info Comm Out NewWin) + c => Duplicate;
            Win_allocate_shared(Aint Int Info Comm Out NewWin) + c => Duplicate;
            Win_fence(Int Win) => Collective(Barrier);
            Win_free(WinRef) => Close;
            Put(SendBuffer SendCount SendType Target Aint Int Handle Win) + c => OneSided;
            Rput(SendBuffer SendCount SendType Target Aint Int Handle Win NewRequest) + c => OneSided;
            Get(RecvBuffer RecvCount RecvType Target Aint Int Handle Win) + c => OneSided;
            Rget(RecvBuffer RecvCount RecvType Target Aint Int Handle Win NewRequest) + c => OneSided;
            Accumulate(SendBuffer SendCount SendType Target Aint Int Handle Op Win) + c => OneSided;
            Raccumulate(SendBuffer SendCount SendType Target Aint Int Handle Op Win NewRequest) + c => OneSided;
            Get_accumulate(SendBuffer SendCount SendType RecvBuffer RecvCount RecvType Target Aint Int Handle Op Win) + c => OneSided;
            Rget_accumulate(SendBuffer SendCount SendType RecvBuffer RecvCount RecvType Target Aint Int Handle Op Win NewRequest) + c => OneSided;
            Fetch_and_op(SendBuffer RecvBuffer Type Target Aint Op Win) => OneSided;
            Compare_and_swap(SendBuffer Address RecvBuffer Type Target Aint Win) => OneSided;
            Win_lock(Int Target Int Win) => OneSided;
            Win_unlock(Target Win) => OneSided;
            Win_lock_all(Int Win) => OneSided;
            Win_unlock_all(Win) => OneSided;
            Win_flush(Target Win) => OneSided;
            Win_flush_local(Target Win) => OneSided;
            Win_flush_all(Win) => OneSided;
            Win_flush_local_all(Win) => OneSided;
            Win_post(Group Int Win) => OneSided;
            Win_start(Group Int Win) => OneSided;
            Win_complete(Win) => OneSided;
            Win_wait(Win) => OneSided;
            Win_shared_query(Win Target Out Out Out) => Local;

            // Files
            File_open(Comm Text Int Info NewFile) => Duplicate;
            File_close(FileRef) => Close;
            File_delete(Text Info) => FileAccess;
            File_set_view(File Offset Handle Handle Text Info) => Collective(Barrier);
            File_set_size(File Offset) => Collective(Barrier);
            File_preallocate(File Offset) => Collective(Barrier);
            File_set_info(File Info) => Collective(Barrier);
            File_set_atomicity(File Int) => Collective(Barrier);
            File_seek_shared(File Offset Int) => Collective(Barrier);
            File_sync(File) => Collective(Barrier);
            File_seek(File Offset Int) => Local;
            File_get_size(File Out) => FileAccess;
            File_read(File RecvBuffer RecvCount RecvType Statuses) + c => FileAccess;
            File_iread(File RecvBuffer RecvCount RecvType NewRequest) + c => FileAccess;
            File_read_at(File Offset RecvBuffer RecvCount RecvType Statuses) + c => FileAccess;
            File_iread_at(File Offset RecvBuffer RecvCount RecvType NewRequest) + c => FileAccess;
            File_read_shared(File RecvBuffer RecvCount RecvType Statuses) + c => FileAccess;
            File_iread_shared(File RecvBuffer RecvCount RecvType NewRequest) + c => FileAccess;
            File_read_all(File RecvBuffer RecvCount RecvType Statuses) + c => Collective(Barrier);
            File_iread_all(File RecvBuffer RecvCount RecvType NewRequest) + c => Collective(Barrier);
            File_read_at_all(File Offset RecvBuffer RecvCount RecvType Statuses) + c => Collective(Barrier);
            File_iread_at_all(File Offset RecvBuffer RecvCount RecvType NewRequest) + c => Collective(Barrier);
            File_read_ordered(File RecvBuffer RecvCount RecvType Statuses) + c => Collective(Barrier);
            File_read_all_begin(File RecvBuffer RecvCount RecvType) + c => FileAccess;
            File_read_all_end(File Address Statuses) => FileAccess;
            File_read_at_all_begin(File Offset RecvBuffer RecvCount RecvType) + c => FileAccess;
            File_read_at_all_end(File Address Statuses) => FileAccess;
            File_read_ordered_begin(File RecvBuffer RecvCount RecvType) + c => FileAccess;
            File_read_ordered_end(File Address Statuses) => FileAccess;
            File_write(File SendBuffer SendCount SendType Statuses) + c => FileAccess;
            File_iwrite(File SendBuffer SendCount SendType NewRequest) + c => FileAccess;
            File_write_at(File Offset SendBuffer SendCount SendType Statuses) + c => FileAccess;
            File_iwrite_at(File Offset SendBuffer SendCount SendType NewRequest) + c => FileAccess;
            File_write_shared(File SendBuffer SendCount SendType Statuses) + c => FileAccess;
            File_iwrite_shared(File SendBuffer SendCount SendType NewRequest) + c => FileAccess;
            File_write_all(File SendBuffer SendCount SendType Statuses) + c => Collective(Barrier);
            File_iwrite_all(File SendBuffer SendCount SendType NewRequest) + c => Collective(Barrier);
            File_write_at_all(File Offset SendBuffer SendCount SendType Statuses) + c => Collective(Barrier);
            File_iwrite_at_all(File Offset SendBuffer SendCount SendType NewRequest) + c => Collective(Barrier);
            File_write_ordered(File SendBuffer SendCount SendType Statuses) + c => Collective(Barrier);
            File_write_all_begin(File SendBuffer SendCount SendType) + c => FileAccess;
            File_write_all_end(File Address Statuses) => FileAccess;
            File_write_at_all_begin(File Offset SendBuffer SendCount SendType) + c => FileAccess;
            File_write_at_all_end(File Address Statuses) => FileAccess;
            File_write_ordered_begin(File SendBuffer SendCount SendType) + c => FileAccess;
            File_write_ordered_end(File Address Statuses) => FileAccess;
        }
    };
}

macro_rules! define {
    ($($name:ident($($role:ident)*) $(+ $large:ident)? => $kind:ident $(($detail:ident))?;)*) => {
        /// A call's place in `CALLS`.
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum CallId {
            $($name),*
        }

        pub static CALLS: [Call; [$(CallId::$name),*].len()] = {
            use {Pattern::*, Quorum::*, SendMode::*};
            [$(Call::new(
                concat!("MPI_", stringify!($name)),
                Kind::$kind $(($detail))?,
                &[$(Role::$role),*],
            )),*]
        };
    };
}

with_calls!(define);

impl CallId {
    #[inline]
    pub const fn call(self) -> &'static Call {
        &CALLS[self as usize]
    }
}

/// The call with this name, such as "MPI_Send".
pub fn named(name: &str) -> Option<&'static Call> {
    CALLS.iter().find(|call| call.name == name)
}
