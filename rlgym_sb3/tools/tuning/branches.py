"""What a job does in a round: it trains a branch of the run, or has two branches play each other."""

import shutil
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from rlgym_sb3.common.atomic_files import write_whole, writing
from rlgym_sb3.tools.tuning.jobs import Outcome, Report
from rlgym_sb3.tools.tuning.objective import SCORE, TrialEvaluation
from rlgym_sb3.tools.tuning.trial import JobRequest, TrialEvaluator, TrialRequest
from rlgym_sb3.training.trainer import Trainer


@dataclass
class BranchRequest(TrialRequest):
    file: Path
    """Where its last checkpoint goes."""

    def _keep(self, checkpoint: Path) -> None:
        with writing(self.file), write_whole(self.file) as draft:
            shutil.copyfile(checkpoint, draft)


@dataclass
class PlayOffRequest(JobRequest):
    """The config's checkpoint plays its `eval_opponents`."""

    seed: int

    def _carry_out(self, scratch: Path, report: Report) -> Outcome:
        with closing(Trainer(self.config)) as trainer:
            score = TrialEvaluator(self.config, self.config.source).read(SCORE, trainer.model, [self.seed])
        report(TrialEvaluation(number=1, steps=0, seconds=0, objective=score.objective, figures=score.figures))
        return Outcome()
