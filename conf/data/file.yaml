_target_: deepirt.data.own_files.load
name: file
path: null
val_path: null         # your own validation students, in place of data.fold
test_path: null        # your own test answers, in place of data.test_fraction
format: auto
columns:               # a header, or false for none; null finds it by its usual names
  student: null
  item: null
  skill: null
  correct: null
  order: null
  time: null
  duration: null
  hints: null
  errors: null
  problem: null
  fold: null           # these two only if named
  group: null
q_matrix: null         # each item's skills
item_table: null       # each item's difficulty, as its publisher rates it
skill_separator: null
pass_mark: null        # for scores: the lowest that counts as right
right: null            # or the values that count as right
day_first: null
sheet: null
repeats: null          # merge or keep, where only the data show that rows may be copies
