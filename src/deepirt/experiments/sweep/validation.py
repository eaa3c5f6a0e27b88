"""What keeps test students out of a sweep's trials, and what the user may not ask for beside it."""

from typing import Any

from deepirt.errors import DeepIRTError
from deepirt.experiments.sweep.plan import Overrides, Plan

VALIDATION_ONLY = {"score_test": False, "refit": False, "refit_epochs": None}


def forced_on_trials(plan: Plan) -> Overrides:
    """The settings that the sweep gives each trial of this study."""
    if not plan.validates or plan.tests_each_fold:
        return {}
    if plan.choices:
        return VALIDATION_ONLY
    return {"score_test": False}


def refuse_overridden(plan: Plan, config: dict[str, Any], final_seeds: int) -> None:
    """Refuses a setting that no job of this study would follow.

    Args:
        plan: the study.
        config: at one of the settings that it tries.
        final_seeds: how many refits of the best setting follow. They are scored on test.
    """
    if not plan.validates:
        return
    if config["refit_epochs"] is not None:
        raise DeepIRTError(
            f"refit_epochs={config['refit_epochs']} skips validation, which folds and searches "
            "are judged on. Set refit_epochs=null."
        )
    if not plan.choices or final_seeds:
        return
    asked = []
    if plan.names_score_test and config["score_test"]:
        asked.append("score_test")
    if config["refit"]:
        asked.append("refit")
    if asked:
        found = " and ".join(f"{key}=true" for key in asked)
        mend = " ".join(f"{key}=false" for key in asked)
        raise DeepIRTError(
            f"A search uses validation folds only, so it cannot follow {found}, typed or from an "
            f"experiment. Set {mend}: the search ends with the command that refits its best "
            "setting and scores it. Or have it do so with hydra.sweeper.final_seeds=5."
        )
