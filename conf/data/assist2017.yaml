_target_: deepirt.data.catalog.load
name: assist2017
test_fraction: null  # the published split
