"""Searches a contender's settings, one at a time. The candidates for each take turns."""

import statistics
from collections.abc import Collection

from benchmarks.rivals.contenders import CONTENDERS, RIVAL, changed, most_matches
from benchmarks.rivals.jobs import Job, Settings
from benchmarks.rivals.race import Race

# A change must gain this much, or the search would follow the machine's noise.
_LEAST_GAIN = 1.02
# The candidates are all alive at once, at about 30 MB a process.
_MOST_PROCESSES_A_CORE = 128


def tune(name: str, best: Settings, knobs: Collection[str], race: Race, cores: int) -> Settings:
    for knob in knobs:
        tried = {getattr(best, knob)}
        while values := [value for value in _near(name, knob, best, race.job, cores) if value not in tried]:
            tried.update(values)
            candidates = [best, *(changed(name, best, **{knob: value}) for value in values)]
            results = race.run({f"{name}, {knob}={getattr(own, knob)}": (name, own) for own in candidates})
            speeds = [statistics.median(result["speeds"]) for result in results.values()]
            if max(speeds) >= _LEAST_GAIN * speeds[0]:
                best = candidates[speeds.index(max(speeds))]
    print(f"{name}: best with {best}")
    return best


def _near(name: str, knob: str, settings: Settings, job: Job, cores: int) -> list[float]:
    if knob == "spin":
        return [False, True] if settings.threads > 1 else []
    if knob == "groups":
        return [] if CONTENDERS[name].learner in (RIVAL, "stock") else [1, 2, 4]
    if knob == "ready_share":
        return [0.25, 0.5, 0.75, 1.0] if name == RIVAL else []
    has_a_process_a_match = CONTENDERS[name].has_a_process_a_match
    most = {
        "matches": min(most_matches(job), _MOST_PROCESSES_A_CORE * cores)
        if has_a_process_a_match
        else most_matches(job),
        "threads": cores,
        "workers": 0 if has_a_process_a_match else min(2 * cores, settings.matches),
        "acting_threads": cores if name == RIVAL else 0,
        "pieces": job.batch if name == RIVAL else 0,
    }[knob]
    now = getattr(settings, knob)
    return [value for value in (now // 2, 2 * now) if 1 <= value <= most]
