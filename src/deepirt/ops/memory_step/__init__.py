"""The loss of a memory model and all its gradients, in three kernels and without autograd.

A paper-sized batch is well under a millisecond of arithmetic, which autograd and Python would
triple. The reference is the model's own `loss`. The passes are:

1. `make_tables`, for each distinct question and answer: embed, project, activate.
2. `follow_students`, for each student while their rows are in cache: scan, head, loss, and back.
3. `tables_back`, the reverse of 1.

`dkvmn` and `monotone` each have their own first and last pass. `arrays` names what the passes take,
and `deepirt.fast.fused` lays a model's weights out for them.

Moving a row between cores costs as much as its arithmetic. A batch lists its students thread by
thread, and its rows as they are first met, so in a large vocabulary a thread mostly uses rows that
it made.
"""

from deepirt.ops.memory_step.students import follow_students

__all__ = ["follow_students"]
