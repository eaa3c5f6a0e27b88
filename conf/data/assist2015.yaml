_target_: deepirt.data.catalog.load
name: assist2015
test_fraction: null  # the published split
usual_tag: skill  # as in the paper
