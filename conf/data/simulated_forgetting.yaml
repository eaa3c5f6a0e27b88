_target_: deepirt.data.forgetting.simulate
name: simulated_forgetting
students: 500
items: 40
skills: 4
answers: 100         # per student, on items drawn at random
half_life_days: 7.0  # of what practice has added to a skill
