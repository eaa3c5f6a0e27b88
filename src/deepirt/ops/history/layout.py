"""The history features: their names, their order, and the constants in their definitions.

A student leaves a trace on each item and each skill that they meet, and one overall. Every trace
gives the same features, and a question with several skills takes the mean over their traces.

Evidence never falls when an earlier answer is made right. Context does not depend on any result.
docs/practice.md defines each feature.
"""

import numpy as np

SCOPES = ("item", "skill", "overall")
TRACE_EVIDENCE = (
    "last",
    "second_last",
    "fast",
    "medium",
    "slow",
    "first_sights",
    "rating",
    "wins",
    "fails",
    "streak",
)
TRACE_CONTEXT = (
    "attempts",
    "seen",
    "steps_since",
    "seconds_since",
    "run",
    "density",
    "last_difficulty",
    "mean_difficulty",
)
STUDENT_CONTEXT = (
    "last_gap",
    "second_last_gap",
    "pace",
    "last_duration",
    "mean_duration",
    "novelty",
    "last_answers",
    "session",
    "age",
)
QUESTION_CONTEXT = (
    "difficulty",
    "skill_difficulty",
    "answers",
    "crowd",
    "second_try",
    "third_try",
    "fourth_try",
)

EVIDENCE = tuple(f"{scope}_{name}" for scope in SCOPES for name in TRACE_EVIDENCE)
CONTEXT = (
    *(f"{scope}_{name}" for scope in SCOPES for name in TRACE_CONTEXT),
    *STUDENT_CONTEXT,
    *QUESTION_CONTEXT,
)
FEATURES = EVIDENCE + CONTEXT

# Counts and seconds span orders of magnitude, so they are given as sign(x) log(1 + |x|).
_COUNTED = ("wins", "fails", "streak", "attempts", "steps_since", "seconds_since", "run")
LOGGED = (
    *(f"{scope}_{name}" for scope in SCOPES for name in _COUNTED),
    "last_gap",
    "second_last_gap",
    "last_duration",
    "last_answers",
    "session",
    "age",
    "answers",
)
IS_LOGGED = np.array([[name in LOGGED for name in FEATURES]], np.float32)

# The share of the way that a moving average goes toward each new value.
FAST_RATE = 0.3
MEDIUM_RATE = 0.1
SLOW_RATE = 0.025
DENSITY_DECAY = 0.9  # what an earlier attempt still counts for, one step later
INFORMATION_SHARE = 0.8  # of p(1 − p), as students stray from the usual chance p
LONGEST_PACE = 600.0  # seconds; a longer gap is a break, and starts a new session
MANY_ANSWERS = 100.0  # beyond this, a count says nothing more about how sure a difficulty is
CLIP = 6.0  # standard deviations

# What training found of each tag: the last axis of `usual`. Tag 0 stands for any question.
DIFFICULTY, ANSWERS, CROWD = range(3)
