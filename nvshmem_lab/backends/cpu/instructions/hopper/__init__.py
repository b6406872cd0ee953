"""Hopper's asynchronous and collective instructions. Most only call runtime/hopper/."""

from . import bulk_copies, clusters, matrices, mbarriers, multicast, tensor_maps

__all__ = ["bulk_copies", "clusters", "matrices", "mbarriers", "multicast", "tensor_maps"]
