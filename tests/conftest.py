import os

# The test matrices are small and the workers share the cores, so BLAS threads would only fight each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
