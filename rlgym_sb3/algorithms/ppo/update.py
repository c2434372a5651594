"""The step that an update takes for each minibatch."""

from functools import partial

from torch import Tensor

from rlgym_sb3.algorithms.ppo.cuda_graphs import GraphedCall, GraphPool
from rlgym_sb3.algorithms.ppo.gradient import METRICS, Gradient
from rlgym_sb3.algorithms.ppo.minibatches import Minibatch
from rlgym_sb3.algorithms.ppo.optimizer_step import OptimizerStep
from rlgym_sb3.algorithms.ppo.precision import matrix_products_in

KL = METRICS.index("approx_kl")


class MinibatchStep:
    """It lasts for one update, so that a graph may record the settings and the rollout's place as constants.

    :param max_kl: The divergence above which a minibatch stops the update, and is not learnt from.
    :param pool: If it is given, minibatches of the first one's size are replayed as a CUDA graph.
    """

    def __init__(
        self, gradient: Gradient, optimizer_step: OptimizerStep, max_kl: float | None, pool: GraphPool | None
    ) -> None:
        self.has_stopped = False
        self._gradient, self._optimizer_step, self._max_kl = gradient, optimizer_step, max_kl
        self._graphed = pool and GraphedCall(pool, optimizer_step.state)
        self._slot: Minibatch
        """The minibatch that the graph reads."""

    def __call__(self, batch: Minibatch) -> Tensor:
        """Returns the minibatch's mean of each of `METRICS`."""
        if self._graphed and not hasattr(self, "_slot"):
            self._slot = batch._replace(rows=batch.rows.clone())
        if self._graphed and len(batch.rows) == len(self._slot.rows) and self._optimizer_step.is_next_routine:
            self._slot.rows.copy_(batch.rows)
            metrics = self._graphed(partial(self._take, self._slot)).clone()
        else:
            metrics = self._take(batch)
        self._optimizer_step.count_step()
        return metrics

    def _take(self, batch: Minibatch) -> Tensor:
        self._optimizer_step.zero_grad()
        # Not for the optimiser: preconditioning would scale up the rounding errors along a matrix's weakest axes.
        with matrix_products_in(self._gradient.forward.precision):
            metrics = self._gradient.accumulate(batch)
        self.has_stopped = self._max_kl is not None and bool(metrics[KL] > self._max_kl)
        if self.has_stopped:  # A gradient that is left tells the weights' average that a step was taken.
            self._optimizer_step.zero_grad()
        else:
            self._optimizer_step.step()
        return metrics
