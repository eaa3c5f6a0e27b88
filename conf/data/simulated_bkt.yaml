_target_: deepirt.data.simulate.simulate_bkt
name: simulated_bkt
students: 336
skills: 30
answers: 66307   # in all
student_sd: 1.0  # of students' parts in init and learn, on the logit scale
skill_sd: 0.7
gap: 0.0         # between two groups of students
