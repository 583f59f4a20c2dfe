"""The GPU kernel that makes digests, so that `--capture digests` need not wait or copy.

digest.hip is its source, and job.h its argument. For NVIDIA it ships as digest.ptx; for AMD, hipRTC compiles
it at first use. A kernel that computed wrong digests would give wrong verdicts, so `digest_kernel` hands it
to an agent only after `proof`, in a throwaway process, has compared its results with the host's on that
device. The outcome is cached.
"""
