"""Being a good guest in a process: threads, BLAS settings, memory and progress."""
