"""The training loop that Seg-PN and Meta-3DSeg share."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np
import torch

from fewpoint.core.progress import track_progress
from fewpoint.io.archive import save_archive
from fewpoint.networks.state import to_arrays
from fewpoint.training.checkpoint import CheckpointFile, Metadata, TrainingProgress

logger = logging.getLogger(__name__)

CHECKPOINT_COUNT = 20  # in a run, within the next two limits
MIN_CHECKPOINT_INTERVAL = 5  # steps
MAX_CHECKPOINT_INTERVAL = 1000


class Trainer(Protocol):
    """A network, its data and its schedule."""

    @property
    def network(self) -> torch.nn.Module: ...

    @property
    def optimizer(self) -> torch.optim.Optimizer: ...

    @property
    def seed(self) -> int: ...

    def get_learning_rate(self, step: int) -> float: ...

    def compute_loss(self, step: int, rng: np.random.Generator) -> torch.Tensor: ...

    def validate(self) -> float:
        """Return the mIoU on held-out data, in percent."""


def create_step_generators(seed: int, step: int) -> tuple[np.random.Generator, int]:
    """Return a step's NumPy generator and its PyTorch seed.

    They depend only on the arguments, so a run that resumes from a checkpoint ends as an uninterrupted one would.
    """
    rng = np.random.default_rng([seed, step])
    return rng, int(rng.integers(2**62))


def run_step(trainer: Trainer, step: int) -> None:
    rng, torch_seed = create_step_generators(trainer.seed, step)
    torch.manual_seed(torch_seed)
    for group in trainer.optimizer.param_groups:
        group["lr"] = trainer.get_learning_rate(step)
    trainer.network.train()
    trainer.optimizer.zero_grad()
    # Naming the inputs spares the gradients of any other leaf, such as the detached weights of an inner step.
    parameters = [parameter for parameter in trainer.network.parameters() if parameter.requires_grad]
    trainer.compute_loss(step, rng).backward(inputs=parameters)
    trainer.optimizer.step()


def get_checkpoint_path(weights_path: Path) -> Path:
    return weights_path.with_name(f"{weights_path.name}.checkpoint")


def run_training(trainer: Trainer, step_count: int, path: Path, kind: str, metadata: Metadata) -> float:
    """Train, write the weights with the best validation score to `path` as an archive of `kind`, and return that score.

    `metadata` describes the data and the settings. It is stored with the weights, and must be equal to resume a run.
    """
    metadata = metadata | {"steps": step_count, "seed": trainer.seed}
    checkpoint = CheckpointFile(get_checkpoint_path(path), f"a checkpoint of {kind}", metadata)
    if checkpoint.path.exists():
        progress = checkpoint.restore(trainer.network, trainer.optimizer)
        logger.info("Resuming from step %d.", progress.step_count)
    else:
        progress = TrainingProgress(0, -np.inf, to_arrays(trainer.network.state_dict()))

    interval = min(max(step_count // CHECKPOINT_COUNT, MIN_CHECKPOINT_INTERVAL), MAX_CHECKPOINT_INTERVAL)
    for step in track_progress(range(progress.step_count, step_count), "Steps"):
        run_step(trainer, step)
        progress = replace(progress, step_count=step + 1)
        if progress.step_count % interval == 0 or progress.step_count == step_count:
            trainer.network.eval()
            score = trainer.validate()
            logger.info("Step %d of %d: validation mIoU %.1f", progress.step_count, step_count, score)
            if score >= progress.best_score:
                progress = replace(progress, best_score=score, best_weights=to_arrays(trainer.network.state_dict()))
            checkpoint.save(trainer.network, trainer.optimizer, progress)

    save_archive(path, kind, metadata | {"validation": progress.best_score}, progress.best_weights)
    checkpoint.path.unlink(missing_ok=True)
    return progress.best_score
