"""The checks and measurements that watch a kernel run."""
