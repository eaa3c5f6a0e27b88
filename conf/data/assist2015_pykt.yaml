_target_: deepirt.data.catalog.load
name: assist2015_pykt
test_fraction: null  # the published split, and its five folds
