"""The kernel as it is, except that it starts the simulated cluster as its driver."""

from supervisor_kernel.__main__ import serve
from supervisor_proto.runtime.rpc.daemon import run_daemon


def serve_with_simulated_cluster(paths, on_ready):
    from supervisor_kernel.hosts import cluster

    cluster.DRIVER_MODULE = "tests.benchmarks.simulated_cluster"
    serve(paths, on_ready)


if __name__ == "__main__":
    run_daemon("kernel", serve_with_simulated_cluster)
