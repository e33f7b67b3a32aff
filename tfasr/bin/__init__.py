"""The commands: flags in, one library call out."""

import os

from tfasr.litert.processor import available_cores

# NumPy and TensorFlow size their thread pools when they load, and both ignore a container's quota.
for _variable in ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"):
    os.environ.setdefault(_variable, str(available_cores()))
