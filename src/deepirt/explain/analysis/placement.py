"""Items that are asked among one skill's questions, but tagged with a skill taught elsewhere.

In many courses, results say little about an item's skill, since one ability explains nearly all.
Where skills are taught in blocks, the place of an item in the course says more.
"""

import numpy as np
from numpy import ndarray
from scipy import sparse

from deepirt.explain.analysis.answers import Answers

REACH = 5  # an item's neighbours are a student's answers this far before and after it
LEAST_STUDENTS = 20
LEAST_ITEMS = 4  # of a skill that is taught in a block
# In a block, at least this share of neighbours has the skill, and twice its share overall.
BLOCK = 0.1
ABOVE_CHANCE = 2
STRAY = 0.1  # of what the skill's items usually have


def asked_among(answers: Answers) -> ndarray:
    """For each item that strays from its own skills, the skill around it. Otherwise -1."""
    first = answers.first
    items = len(answers.items)
    found = np.full(items, -1)
    students = np.bincount(first.item, minlength=items)
    is_common = answers.is_item & (students >= LEAST_STUDENTS)
    if not answers.has_skills or not is_common.any():
        return found
    tags = answers.tags[answers.usual_question]  # [items, skills]
    around = _neighbours(answers) @ tags  # the share of an item's neighbours with each skill

    common = np.flatnonzero(is_common)
    common_tags = tags[common]
    own_share = around[common].multiply(common_tags)
    sizes = common_tags.sum(0)
    usual = own_share.sum(0) / sizes.clip(1)  # [skills]
    by_chance = students @ tags / students.sum()
    if sizes @ usual < ABOVE_CHANCE * sizes @ by_chance:
        return found  # in a shuffled course, a few items of one skill meet by luck
    is_block = (usual >= np.maximum(BLOCK, ABOVE_CHANCE * by_chance)) & (sizes >= LEAST_ITEMS)
    is_block &= answers.is_skill

    expected = common_tags.multiply(usual * is_block).max(1).toarray()
    strays = common[own_share.max(1).toarray() < STRAY * expected]
    nearby = around[strays].toarray() * answers.is_skill
    found[strays] = np.where(nearby.max(1) > 0, nearby.argmax(1), -1)
    return found


def _neighbours(answers: Answers) -> sparse.csr_array:
    """[items, items]; each row sums to 1."""
    first = answers.first
    shape = (len(answers.items), len(answers.items))
    counts = sparse.csr_array(shape)
    for distance in range(1, REACH + 1):
        is_same = first.student[distance:] == first.student[:-distance]
        pairs = (first.item[distance:][is_same], first.item[:-distance][is_same])
        counts += sparse.csr_array((np.ones(is_same.sum()), pairs), shape)
    counts += counts.T
    return sparse.diags_array(1 / counts.sum(1).clip(1)) @ counts
