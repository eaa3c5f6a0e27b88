# Elo ratings. After n answers, a rating moves by step / (1 + shrink × n) × (result − prediction).
_target_: deepirt.models.elo.Elo
name: elo
student_step: 0.25  # a student's overall rating
student_shrink: 0.006
skill_step: 0.2     # their rating on each skill
skill_shrink: 0.003
item_step: 0.75     # the difficulty of each item and skill
item_shrink: 0.15
fit:
  _target_: deepirt.training.classical.elo.fit
