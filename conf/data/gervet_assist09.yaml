_target_: deepirt.data.catalog.load
name: gervet_assist09
test_fraction: null  # the published split
