"""Reaching the nodes of a Ray cluster. Ray places and carries, and keeps nothing of ours.

    kernel --gRPC--> driver ==Ray calls==> actor --> node service, engine, tool host

The driver and the actor only pass bytes (tunnel.py), so the kernel speaks the same gRPC to a node as to its own
services. The node service holds the lease (node.py). The tool hosts at both ends make and take in parcels (transfer/).
No process but the driver and the actor imports Ray.
"""
