"""What keeps test students out of a sweep's trials, and what the user may not ask for beside it."""

from typing import Any

from deepirt.errors import DeepIRTError
from deepirt.experiments.sweep.plan import Overrides, Plan

VALIDATION_ONLY = {"score_test": False, "refit": False, "refit_epochs": None}


def forced_on_trials(plan: Plan) -> Overrides:
    """The settings that the sweep gives each trial of this study."""
    if not plan.validates:
        return {}
    if plan.tests_each_fold:
        return {"refit_epochs": None}
    if "refit" in plan.typed and not plan.in_search:
        return {"score_test": False, "refit_epochs": None}
    return VALIDATION_ONLY


def refuse_overridden(plan: Plan, config: dict[str, Any], final_seeds: int) -> None:
    """Refuses a typed setting that no job of this study would follow.

    An experiment's own settings describe its last training, so they are not asked of trials.

    Args:
        plan: the study.
        config: at one of the settings that it tries.
        final_seeds: how many refits of the best setting follow. They are scored on test.
    """
    if not plan.validates:
        return
    if "refit_epochs" in plan.typed and config["refit_epochs"] is not None:
        raise DeepIRTError(
            f"refit_epochs={config['refit_epochs']} skips validation, which folds and searches "
            "are judged on. Leave it out."
        )
    if not plan.in_search or final_seeds:
        return
    for key in "score_test", "refit":
        if key in plan.typed and config[key]:
            raise DeepIRTError(
                f"A search uses validation folds only, so it cannot follow {key}=true. Leave that "
                "out: the search ends with the command that refits its best setting and scores "
                "it. Or have it do so with hydra.sweeper.final_seeds=5."
            )
