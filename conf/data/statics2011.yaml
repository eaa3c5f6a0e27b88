_target_: deepirt.data.catalog.load
name: statics2011
test_fraction: null  # the published split
usual_tag: item  # as in the paper
