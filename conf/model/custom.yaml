# A model of your own: model=custom model._target_=my_module.MyModel +model.size=8
_target_: ???
name: custom
