_target_: deepirt.data.catalog.load
name: assist2009
test_fraction: null  # the published split
