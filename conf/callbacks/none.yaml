# Lightning callbacks by name, beside those that `patience` and `average` set and that resume a run.
# Add one with +callbacks.mine._target_=my_module.MyCallback
{}
