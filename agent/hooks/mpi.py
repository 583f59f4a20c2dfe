"""The calls that give MPI a buffer. Their PMPI names are hooked, which Fortran's bindings reach too.

`src` is what a call reads and `dst` what it writes. Where one has a buffer for each rank, the first stands
for all. Where it has a count for each, the buffer is left out.
"""

from hiptrace.agent.hooks.lines import Line

_OPEN_MPI = "ompi_mpi_comm_world"
_SEND, _RECEIVE = "src src_count:32 src_datatype", "dst dst_count:32 dst_datatype"
_BOTH = "src_count,dst_count:32 src_datatype,dst_datatype"
_ROOT = "root:32 communicator"


def _point_to_point(no_rank: str, needs: str) -> list[Line]:
    return [
        Line(names, "mpi", f"{signature} {no_rank}", needs=needs)
        for names, signature in (
            ("PMPI_{S,Ss,Bs,Rs,Is,Iss,Ibs,Irs}end", f"{_SEND} src_peer:32"),
            ("PMPI_{R,Ir}ecv", f"{_RECEIVE} dst_peer:32"),
            ("PMPI_Sendrecv", f"{_SEND} src_peer:32 _ {_RECEIVE} dst_peer:32"),
            ("PMPI_Sendrecv_replace", f"src,dst {_BOTH} src_peer:32 _ dst_peer:32"),
        )
    ]


LINES = [
    Line("PMPI_Comm_{rank,test_inter} PMPI_Type_{size,get_extent,get_true_extent}", "service"),
    # MPI_PROC_NULL is -2 in Open MPI, and -1 in MPICH and the libraries that are built on it.
    *_point_to_point("no_rank=4294967294", _OPEN_MPI),
    *_point_to_point("no_rank=4294967295", f"!{_OPEN_MPI}"),
    Line("PMPI_{Allreduce,Iallreduce,Scan,Iscan,Reduce_scatter_block}", "mpi", f"src dst {_BOTH}"),
    Line("PMPI_{All,Iall}{gather,toall}", "mpi", f"{_SEND} {_RECEIVE}"),
    Line("PMPI_{All,Iall}gatherv", "mpi", _SEND),
    Line("PMPI_{B,Ib}cast", "mpi", f"src,dst {_BOTH} {_ROOT} root_reads=1"),
    Line("PMPI_{R,Ir}educe", "mpi", f"src dst {_BOTH} _ {_ROOT} root_writes=1"),
    Line("PMPI_{G,Ig}ather", "mpi", f"{_SEND} {_RECEIVE} {_ROOT} root_writes=1"),
    Line("PMPI_{G,Ig}atherv", "mpi", f"{_SEND} _ _ _ _ {_ROOT}"),
    Line("PMPI_{S,Is}catter", "mpi", f"{_SEND} {_RECEIVE} {_ROOT} root_reads=1"),
    Line("PMPI_{S,Is}catterv", "mpi", f"_ _ _ _ {_RECEIVE} {_ROOT}"),
]
