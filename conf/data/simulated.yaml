_target_: deepirt.data.simulate.simulate
name: simulated
students: 2000
items: 50
skills: 5
answers: null  # per student, on items drawn at random; null asks every item once, in order
guess: 0.25
spread: 2.0    # the sd of abilities and of difficulties
