"""What the operations share: the choice of a kernel, threads, vectors and a matrix product."""
