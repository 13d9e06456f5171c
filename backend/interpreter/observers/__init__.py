"""The checks that watch a kernel run."""
