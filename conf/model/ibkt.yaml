defaults:
  - bkt
  - _self_

name: ibkt
individual: [init, learn]  # guess and slip can be added
fit:
  student_sd: 1.0
