"""The file from which an interrupted training run resumes. Its keys are part of the stored format."""

from dataclasses import dataclass
from pathlib import Path

import torch

from fewpoint.core.errors import FewpointError
from fewpoint.core.records import NamedArrays, add_prefix, select_prefix
from fewpoint.io.archive import load_archive, save_archive
from fewpoint.networks.state import to_arrays, to_tensors

Metadata = dict[str, object]  # of JSON values


@dataclass(frozen=True)
class TrainingProgress:
    step_count: int  # completed
    best_score: float
    best_weights: NamedArrays


@dataclass(frozen=True)
class CheckpointFile:
    path: Path
    kind: str
    metadata: Metadata  # the run's data and settings

    def save(self, network: torch.nn.Module, optimizer: torch.optim.Optimizer, progress: TrainingProgress) -> None:
        arrays = add_prefix("network", to_arrays(network.state_dict())) | add_prefix("best", progress.best_weights)
        for index, parameter_state in optimizer.state_dict()["state"].items():
            arrays |= add_prefix(f"optimiser.{index}", to_arrays(parameter_state))
        header = {"facts": self.metadata, "step": progress.step_count, "best": progress.best_score}
        save_archive(self.path, self.kind, header, arrays)

    def restore(self, network: torch.nn.Module, optimizer: torch.optim.Optimizer) -> TrainingProgress:
        """Load the stored state into `network` and `optimizer`."""
        header, arrays = load_archive(self.path, self.kind)
        self._check_metadata(header["facts"])
        network.load_state_dict(to_tensors(select_prefix("network", arrays)))
        groups = optimizer.state_dict()["param_groups"]
        parameter_states = {}
        for index in (index for group in groups for index in group["params"]):
            if parameter_arrays := select_prefix(f"optimiser.{index}", arrays):  # an unused parameter has no state
                parameter_states[index] = to_tensors(parameter_arrays)
        optimizer.load_state_dict({"state": parameter_states, "param_groups": groups})
        return TrainingProgress(header["step"], header["best"], select_prefix("best", arrays))

    def _check_metadata(self, stored: Metadata) -> None:
        for key in stored | self.metadata:
            if stored.get(key) != self.metadata.get(key):
                raise FewpointError(
                    f"{self.path}: expected the data and settings of the interrupted run, with {key} "
                    f"{stored.get(key)}, got {self.metadata.get(key)}. Repeat that run's command, or delete the file."
                )
