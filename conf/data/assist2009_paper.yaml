_target_: deepirt.data.catalog.load
name: assist2009_paper
test_fraction: null  # the published split
usual_tag: skill  # as in the paper
repeats: keep        # the paper's rows, one for each skill of an answer
