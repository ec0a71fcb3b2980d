"""The training loop of every stage.

`Training.run` resumes from a checkpoint and iterates over the steps. `Training.train_step` is one
optimizer update. Speed optimizations are applied by `acceleration.apply`.
"""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ml_core.core.fields import Precision
from ml_core.core.ranges import divide_rounding_up
from ml_core.errors import UserError
from ml_core.pipeline.context import Context, StageStopped
from ml_core.training import checkpoints, distributed
from ml_core.training.acceleration.apply import apply_optimizations
from ml_core.training.acceleration.cpu_memory import clear_gradients
from ml_core.training.diagnostics import DiagnosticsBuffer
from ml_core.training.dropout import seed_dropout
from ml_core.training.gradient_reduction import GradientReducer
from ml_core.training.loss_buffer import LossBuffer
from ml_core.training.optimizers import step_optimizer
from ml_core.training.precision import autocast
from ml_core.training.prefetch import DEFAULT_DEPTH, prefetch_items
from ml_core.training.retention import ModelRetention

logger = logging.getLogger(__name__)

# An out-of-memory error is recoverable only before gradients are sent. While the micro-batch size
# settles, in an attempt's first steps, they are sent after the backward pass and not during it.
NON_OVERLAPPING_STEP_COUNT = 3

Losses = dict[str, Tensor]  # scalars by curve name; training minimizes their sum


@dataclass
class Batch:
    """The examples of one step.

    Attributes:
        size: The number of examples.
        losses: Returns the contribution of a slice of the examples to the batch's losses.
            Contributions are summed, so they must be normalized by counts over the whole batch.
            The losses are then independent of the micro-batch size.
    """

    size: int
    losses: Callable[[slice], Losses]


class StepResult(NamedTuple):
    losses: Losses  # this rank's part
    gradient_norm: Tensor  # before clipping
    example_count: int  # in the whole batch


class ResumePosition(NamedTuple):
    """The number of steps that earlier attempts completed, and the time that those took."""

    step: int = 0
    elapsed_seconds: float = 0


def _skip_evaluation() -> dict[str, float]:
    return {}


@dataclass
class Training:
    """A training run that can be stopped at any step and resumed with the same result.

    Attributes:
        batch: Returns the batch of a step. It must depend only on the step.
        seed: The seed of dropout.
        micro_batch: The maximum number of examples in a forward pass, or None for the whole
            batch. It is halved after each out-of-memory error.
        clip: The maximum L2 norm of all gradients together, or None for no clipping.
        schedule: Returns the factor by which the learning rates are multiplied at a step.
        evaluate_every: The number of steps between calls of `evaluate`, or 0 for no calls.
        evaluate: Returns metrics by curve name. The model is in eval mode during the call.
        state: Saved in checkpoints and updated in place on resuming, for `evaluate` and
            `schedule` to read.
        retention: Saves the model into the job's output after selected steps.
        prefetches: Whether to call `batch` ahead of time in another thread. It must then use
            neither the model nor the device.
    """

    model: nn.Module
    optimizer: torch.optim.Optimizer
    batch: Callable[[int], Batch]
    steps: int
    seed: int
    precision: Precision
    micro_batch: int | None = None
    clip: float | None = None
    schedule: Callable[[int], float] = lambda step: 1.0
    evaluate_every: int = 0
    evaluate: Callable[[], dict[str, float]] = _skip_evaluation
    state: dict[str, Any] = field(default_factory=dict)
    retention: ModelRetention = field(default_factory=ModelRetention)
    prefetches: bool = False
    _reducer: GradientReducer | None = field(default=None, init=False)
    _reduction_count: int = field(default=0, init=False)
    _shares_gpu: bool = field(default=False, init=False)

    def run(self, context: Context) -> None:
        """Train up to `steps`, and leave the model in eval mode.

        Raises:
            StageStopped: A stop was requested, and a checkpoint has been saved.
        """
        self._shares_gpu = context.shares_gpu
        if context.device == "cpu":  # Linux kills the process instead of raising an error
            for _ in range(context.oom_kill_count):
                self._halve_micro_batch(self.micro_batch or self.batch(0).size)

        # Read before resuming: a checkpoint holds rates that the schedule has already scaled.
        base_learning_rates = [group["lr"] for group in self.optimizer.param_groups]
        prefetch_depth = DEFAULT_DEPTH if self.prefetches else 0
        with (
            apply_optimizations(self.model, context.device, self.precision) as optimizations,
            prefetch_items(self.batch, self.steps, prefetch_depth) as get_batch,
        ):
            first_step, previous_seconds = self._load_checkpoint(context)
            loss_buffer = LossBuffer(context)
            diagnostics = DiagnosticsBuffer(context, first_step, previous_seconds)

            def flush_curves() -> None:
                diagnostics.flush_diagnostics()  # first, because a non-finite loss raises an error
                loss_buffer.flush_losses()

            last_checkpoint_time = time.monotonic()
            self.model.train()

            for step in range(first_step, self.steps):
                is_checkpoint_due = (
                    time.monotonic() - last_checkpoint_time > context.checkpoint_seconds
                )
                should_stop, should_save, should_flush = distributed.broadcast_flags(
                    (context.stop_requested(), is_checkpoint_due, loss_buffer.is_flush_due()),
                    step=step,
                    device=context.device,
                )
                if should_stop or should_save or should_flush:
                    flush_curves()
                if should_stop or should_save:
                    self._save_checkpoint(context, step, diagnostics.get_elapsed_seconds())
                    last_checkpoint_time = time.monotonic()
                if should_stop:
                    raise StageStopped
                context.on_progress(step, self.steps, "training")

                self._set_learning_rates(base_learning_rates, step)
                optimizations.refresh_weight_copies()
                result = self.train_step(step, context.device, get_batch(step))

                completed_steps = step + 1
                loss_buffer.append_losses(completed_steps, result.losses)
                diagnostics.append_step(
                    completed_steps,
                    learning_rate=max(group["lr"] for group in self.optimizer.param_groups),
                    gradient_norm=result.gradient_norm,
                    example_count=result.example_count,
                )
                if self.evaluate_every and completed_steps % self.evaluate_every == 0:
                    flush_curves()
                    self._run_evaluation(context, completed_steps)
                if completed_steps in self.retention.steps and distributed.is_main_rank():
                    self.retention.retain_model(context, completed_steps)

            flush_curves()
        self.optimizer.zero_grad()
        self.model.eval()

    def train_step(self, step: int, device: str, batch: Batch | None = None) -> StepResult:
        """Update the weights on the batch of `step`, which is `batch` if it was prefetched."""
        batch = batch or self.batch(step)
        if distributed.is_distributed() and self._reducer is None:
            self._reducer = GradientReducer(self.model)
        while True:
            try:
                losses, pending_losses = self._accumulate_gradients(batch, step, device)
                break
            except torch.OutOfMemoryError as error:
                if self._shares_gpu:
                    raise  # other jobs must not change the micro-batches, and with them the dropout
                failed_size = self.micro_batch or batch.size
                if failed_size == 1:
                    raise UserError("Out of memory with a micro-batch of 1 example.") from error
                self._halve_micro_batch(failed_size)
        if self._reducer:
            self._reducer.reduce_gradients(pending_losses)
            self._reduction_count += 1
        gradient_norm = step_optimizer(
            self.optimizer, self.model.parameters(), max_gradient_norm=self.clip
        )
        return StepResult(losses, gradient_norm, batch.size)

    def _accumulate_gradients(
        self, batch: Batch, step: int, device: str
    ) -> tuple[Losses, list[Tensor]]:
        """Set the gradients to their sum over this rank's micro-batches of `batch`.

        Returns:
            The summed losses, and the last micro-batch's losses if their backward pass is left to
            the `GradientReducer`.
        """
        clear_gradients(self.optimizer)
        rank_rows = distributed.get_rank_rows(batch.size)
        micro_batch_size = self.micro_batch or batch.size
        overlaps_reduction = self._reduction_count >= NON_OVERLAPPING_STEP_COUNT
        totals: Losses = {}
        pending_losses = []
        for start in range(rank_rows.start, rank_rows.stop, micro_batch_size):
            stop = min(start + micro_batch_size, rank_rows.stop)
            seed_dropout(self.seed, step=step, first_row=start, device=device)
            with autocast(device, self.precision):
                losses = batch.losses(slice(start, stop))
            if overlaps_reduction and stop == rank_rows.stop:
                pending_losses = [loss for loss in losses.values() if loss.requires_grad]
            else:
                run_backward(losses)
            for name, loss in losses.items():
                totals[name] = totals[name] + loss.detach() if name in totals else loss.detach()
        return totals, pending_losses

    def _halve_micro_batch(self, failed_size: int) -> None:
        self.micro_batch = divide_rounding_up(failed_size, 2)
        logger.warning("Out of memory: continuing with micro-batches of %d.", self.micro_batch)

    def _set_learning_rates(self, base_learning_rates: list[float], step: int) -> None:
        groups = self.optimizer.param_groups
        for group, base_learning_rate in zip(groups, base_learning_rates, strict=True):
            group["lr"] = base_learning_rate * self.schedule(step)

    def _run_evaluation(self, context: Context, completed_steps: int) -> None:
        self.model.eval()
        metrics = self.evaluate()
        context.record_metrics((completed_steps, name, value) for name, value in metrics.items())
        self.model.train()

    def _save_checkpoint(self, context: Context, step: int, elapsed_seconds: float) -> None:
        if not distributed.is_main_rank():
            return
        checkpoint = {
            "step": step,
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "state": self.state,
            "elapsed_seconds": elapsed_seconds,
            "retained_checksums": self.retention.checksums,
        }
        checkpoints.save_checkpoint(context, step, checkpoint)

    def _load_checkpoint(self, context: Context) -> ResumePosition:
        """Restore the latest checkpoint whose retained models are intact, if there is one."""
        for checkpoint in checkpoints.iterate_checkpoints(context):
            if not self.retention.restore_models(context, checkpoint.get("retained_checksums", {})):
                continue
            self.model.load_state_dict(checkpoint["model"])
            self.optimizer.load_state_dict(checkpoint["optimizer"])
            self.state.update(checkpoint["state"])
            logger.info("Resuming from step %d.", checkpoint["step"])
            return ResumePosition(checkpoint["step"], checkpoint.get("elapsed_seconds", 0))
        return ResumePosition()


def run_backward(losses: Losses) -> Losses:
    """Backpropagate the sum of `losses`, and return them detached.

    Losses that are already detached, as those of `GraphedLosses` are, are skipped.
    """
    differentiable_losses = [loss for loss in losses.values() if loss.requires_grad]
    if differentiable_losses:
        torch.stack(differentiable_losses).sum().backward()
    return {name: loss.detach() for name, loss in losses.items()}
