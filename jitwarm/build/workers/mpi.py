"""What a warm-up needs to know when its program is a rank of an MPI job."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

# How a launcher (Open MPI, MPICH and its kin, Cray's PALS, or Slurm) tells a process that it is a rank.
_IDENTITY = re.compile(
    r"OMPI_|OPAL_USER_PARAMS|PMIX?_|PRTE_|HYDI_|MPI_LOCAL|PALS_|SLURM_(STEP|PROCID|LOCALID|MPI_TYPE)"
)
# The user's choice of transports still holds for a worker that imports MPI.
_CHOICES = re.compile(r"OMPI_(MCA_(btl|pml|mtl|osc|coll|oob)|ALLOW_RUN_AS_ROOT)")
_RANKS_ON_HOST = (
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "PMI_LOCAL_SIZE",
    "PALS_LOCAL_SIZE",
    "SLURM_STEP_TASKS_PER_NODE",
)


def outside_the_job(variables: Mapping[str, str]) -> dict[str, str]:
    """Variables with which MPI starts a job of one process. With a rank's own, a second start kills that rank."""
    return {name: value for name, value in variables.items() if _CHOICES.match(name) or not _IDENTITY.match(name)}


def ranks_on_host() -> int:
    """1 outside an MPI job. Slurm lists every host's count, as in "8(x2),4", and the first stands for all."""
    counts = (re.match(r"[1-9][0-9]{0,8}", os.environ.get(name, "")) for name in _RANKS_ON_HOST)
    return next((int(count[0]) for count in counts if count), 1)
