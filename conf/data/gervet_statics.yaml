_target_: deepirt.data.catalog.load
name: gervet_statics
test_fraction: null  # the published split
