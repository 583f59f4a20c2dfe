"""The calls that give MPI a buffer. Their PMPI names are hooked, which Fortran's bindings reach too.

`src` is what a call reads and `dst` what it writes. Where one has a buffer for each rank, the first stands
for all. Where it has a count for each, the buffer is left out.
"""

from hiptrace.agent.hooks.lines import Line

_OPEN_MPI = "ompi_mpi_comm_world"
_SEND, _RECEIVE = "src src_count:32 src_datatype", "dst dst_count:32 dst_datatype"
_BOTH = "src_count,dst_count:32 src_datatype,dst_datatype"
_ROOT = "root:32 communicator rooted=1"
_CALLS = {
    "PMPI_{S,Ss,Bs,Rs,Is,Iss,Ibs,Irs}end": f"{_SEND} src_peer:32",
    "PMPI_{R,Ir}ecv": f"{_RECEIVE} dst_peer:32",
    "PMPI_Sendrecv": f"{_SEND} src_peer:32 _ {_RECEIVE} dst_peer:32",
    "PMPI_Sendrecv_replace": f"src,dst {_BOTH} src_peer:32 _ dst_peer:32",
    "PMPI_{All,Iall}reduce PMPI_{S,Is}can PMPI_{R,Ir}educe_scatter_block": f"src dst {_BOTH}",
    "PMPI_{E,Ie}xscan": "src _ src_count:32 src_datatype",
    "PMPI_{All,Iall}{gather,toall}": f"{_SEND} {_RECEIVE}",
    "PMPI_{All,Iall}gatherv": _SEND,
    "PMPI_{B,Ib}cast": f"src,dst {_BOTH} {_ROOT} root_reads=1",
    "PMPI_{R,Ir}educe": f"src dst {_BOTH} _ {_ROOT} root_writes=1",
    "PMPI_{G,Ig}ather": f"{_SEND} {_RECEIVE} {_ROOT} root_writes=1",
    "PMPI_{G,Ig}atherv": f"{_SEND} _ _ _ _ {_ROOT}",
    "PMPI_{S,Is}catter": f"{_SEND} {_RECEIVE} {_ROOT} root_reads=1",
    "PMPI_{S,Is}catterv": f"_ _ _ _ {_RECEIVE} {_ROOT}",
}

LINES = [
    Line("PMPI_Comm_{f2c,rank,test_inter} PMPI_Type_{f2c,get_extent,get_true_extent,size}", "service"),
    # The last service is each call's item, and leads to the others. All but Open MPI follow MPICH.
    *(
        Line(names, "mpi", f"{signature} open_mpi={int(needs == _OPEN_MPI)}", "MPI_Type_size", needs)
        for needs in (_OPEN_MPI, f"!{_OPEN_MPI}")
        for names, signature in _CALLS.items()
    ),
]
